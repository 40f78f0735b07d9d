# State how long jobs may wait for a boot, on average, and let Wattnap find the least energy for it.
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: target-wait
spec:
  sleep:
    strategy: Adaptive
    targetWait: 45s
    maxCyclesPerDay: 12 # A node that reaches this stays awake.
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
---
apiVersion: wattnap.io/v1alpha1
kind: PowerPool
metadata:
  name: target-wait
spec:
  nodeSelector:
    matchLabels:
      wattnap.io/pool: jobs
  policy: target-wait
  mode: Observe # Enforce switches machines.
