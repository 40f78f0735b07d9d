# For demand that follows the working day: WDPM wakes nodes ahead of the morning's climb.
apiVersion: wattnap.io/v1alpha1
kind: WorkloadModel
metadata:
  name: office-hours
spec:
  history: 28d
  period: 10m # Nodes are kept spare for this much of the coming demand.
---
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: office-hours
spec:
  sleep:
    strategy: WDPM
    model: office-hours
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
---
apiVersion: wattnap.io/v1alpha1
kind: PowerPool
metadata:
  name: office-hours
spec:
  nodeSelector:
    matchLabels:
      wattnap.io/pool: office
  policy: office-hours
  timeZone: Europe/Berlin # Where the days and the weekends are.
  mode: Observe # Enforce switches machines.
