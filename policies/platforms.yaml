# Machines that another system switches. docs/reference/drivers.md says what each Secret holds.
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-on-proxmox
spec:
  nodeName: example-on-proxmox
  proxmox: {url: "https://pve.invalid:8006", vmid: 101, secretName: proxmox}
---
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-in-maas
spec:
  nodeName: example-in-maas
  maas: {url: "https://maas.invalid:5443/MAAS", systemID: abc123, secretName: maas}
---
# AMT starts it, and Talos shuts it down.
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-with-amt
spec:
  nodeName: example-with-amt
  amt: {url: "https://amt.invalid:16993", secretName: amt}
  talos: {host: 192.0.2.31, secretName: talos}
---
apiVersion: wattnap.io/v1alpha1
kind: PowerDevice
metadata:
  name: example-by-job
spec:
  nodeName: example-by-job
  job: {namespace: power-jobs, cronJob: switch, machine: blade-1}
