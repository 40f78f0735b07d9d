# For services, where a pod should rarely wait for a boot. It saves less than batch.yaml.
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: services
spec:
  sleep:
    strategy: Timeout
    idleTimeout: 30m # Sit out short lulls.
    spareNodes: 2 # These take new pods at once, while more nodes boot.
    minAwakeTime: 1h
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
    paybackTime: 0s # Never move pods just because another node draws less.
    maxUtilizationPercent: 30 # Move pods only off nearly empty nodes,
    maxEvictionsPerHour: 20 # and few of them. PodDisruptionBudgets always hold.
---
apiVersion: wattnap.io/v1alpha1
kind: PowerPool
metadata:
  name: services
spec:
  nodeSelector:
    matchLabels:
      wattnap.io/pool: services
  policy: services
  mode: Observe # Enforce switches machines.
  minAwake: 50% # Enough for the usual load, if no sleeper came back.
  maxConcurrentSleeps: 1
