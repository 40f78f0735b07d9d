# For the simulated machines of `wattnap lab up` only: it switches them off within seconds.
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: lab
spec:
  sleep:
    strategy: Timeout
    idleTimeout: 10s # A lab machine boots in seconds, a real one in minutes.
    minAwakeTime: 10s
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
---
apiVersion: wattnap.io/v1alpha1
kind: PowerPool
metadata:
  name: lab
spec:
  nodeSelector:
    matchLabels:
      wattnap.io/lab: "true" # No real node has this label.
  policy: lab
  mode: Enforce
  minAwake: 1
  maxConcurrentSleeps: 50%
