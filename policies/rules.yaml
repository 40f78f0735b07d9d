# Fewer nodes at peak price and in the heat. Name this policy in a PowerPool, then see what it will do:
#   wattnap schedule preview
apiVersion: wattnap.io/v1alpha1
kind: EnergySchedule
metadata:
  name: business-hours
spec:
  type: Price
  unit: EUR/kWh
  weekly:
    timeZone: Europe/Berlin
    default: 0.18
    periods:
      - {days: [Mon, Tue, Wed, Thu, Fri], from: "08:00", to: "20:00", value: 0.31}
---
apiVersion: wattnap.io/v1alpha1
kind: EnergySchedule
metadata:
  name: server-room
spec:
  type: Temperature
  unit: Celsius
  # What the BMCs measure at their air inlets.
  inlet: {}
---
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: capped
spec:
  rules:
    - name: peak
      when: {schedule: business-hours, above: 0.25}
      maxNodes: 40%
    - name: heat
      when: {schedule: server-room, above: 25}
      # It ends at 24 degrees, not at 25.
      hysteresis: 1
      maxNodes: 20%
      # Heat does not wait for pods to finish.
      evict: true
  # Nodes come and go in waves, which begin before the peak price ends.
  ramp: {up: 20%, down: 30%, every: 10m}
  lookAhead: 20m
  # Pods of this priority or more run whatever the rules say.
  exemptPriority: 100000
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
