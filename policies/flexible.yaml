# Starts flexible pods in the night's cheap hours. docs/how-to/defer-jobs.md shows such a pod.
apiVersion: wattnap.io/v1alpha1
kind: EnergySchedule
metadata:
  name: night-tariff
spec:
  type: Price
  unit: ct/kWh
  weekly:
    timeZone: Europe/Berlin
    default: 31
    periods:
      - from: "22:00"
        to: "06:00"
        value: 19
---
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: flexible
spec:
  sleep:
    strategy: Timeout
    idleTimeout: 5m
  priceSchedule: night-tariff # May be left out while it is the only one of its type.
  prefer: Price # Or Carbon, where there is a carbonSchedule too.
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
