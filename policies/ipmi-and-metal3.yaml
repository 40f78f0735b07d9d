# One machine behind IPMI, and one that Metal3 owns. See docs/reference/drivers.md.
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-ipmi
spec:
  nodeName: example-ipmi
  ipmi:
    host: example-ipmi.bmc.invalid
    secretName: bmc
---
# It needs the chart's metal3.namespaces, and a pool with allowHardPowerOff.
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-metal3
spec:
  nodeName: example-metal3
  metal3:
    namespace: metal3
    name: example-metal3
