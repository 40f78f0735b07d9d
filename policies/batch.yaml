# For batch and CI nodes, whose jobs can wait for a boot but should not be moved.
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: batch
spec:
  sleep:
    strategy: Timeout
    idleTimeout: 5m
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
    maxEvictionsPerHour: 0 # Only empty nodes sleep.
---
apiVersion: wattnap.io/v1alpha1
kind: PowerPool
metadata:
  name: batch
spec:
  nodeSelector:
    matchExpressions:
      - key: wattnap.io/pool
        operator: In
        values: [batch, ci]
  policy: batch
  mode: Observe # Enforce switches machines.
  minAwake: 0 # The whole pool may sleep.
  maxConcurrentSleeps: 25%
  maxConcurrentWakes: 8 # Limits the inrush current.
