# Start here. It switches nothing, and reports what it would do and save:
#   kubectl label node NODE... wattnap.io/pool=trial
#   kubectl apply -f policies/observe.yaml
#   wattnap status
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: break-even
spec:
  sleep:
    # Without an idleTimeout, a node sleeps once it has idled for as long as
    # a shutdown and a boot take to pay for themselves.
    strategy: Timeout
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
---
apiVersion: wattnap.io/v1alpha1
kind: PowerPool
metadata:
  name: trial
spec:
  nodeSelector:
    matchLabels:
      wattnap.io/pool: trial
  policy: break-even
  # Change to Enforce once each node has a PowerDevice: see redfish-device.yaml.
  mode: Observe
