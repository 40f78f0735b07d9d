apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: workers
spec:
  sleep:
    strategy: Timeout
    spareNodes: 1
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
---
apiVersion: wattnap.io/v1alpha1
kind: PowerPool
metadata:
  name: workers
spec:
  nodeSelector:
    matchLabels:
      wattnap.io/pool: workers
  policy: workers
  minAwake: 2
