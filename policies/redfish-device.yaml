# One machine. Write a PowerDevice for each node, and a PowerProfile for each hardware model.
# docs/reference/drivers.md covers the Secret, TLS and the hosts that the operator may contact.
apiVersion: wattnap.io/v1alpha1
kind: PowerProfile
metadata:
  name: example-server
spec:
  # Placeholders: put in your own machines' figures. They set the break-even time.
  offWatts: 10
  idleWatts: 120
  busyWatts: 400
  bootTime: 4m # From power-on until the node is Ready.
  shutdownTime: 45s
---
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-worker
spec:
  nodeName: example-worker
  profile: example-server
  redfish:
    url: https://example-worker.bmc.invalid
    secretName: bmc # In the operator's namespace, with username and password.
    # For a self-signed certificate:
    # certificateSha256: "AB:CD:..."
    # For a BMC with several systems:
    # system: "1"
