# Has Kueue ask Wattnap for a job's nodes before it admits the job. See docs/how-to/use-kueue.md.
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: wattnap
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters:
    apiGroup: kueue.x-k8s.io
    kind: ProvisioningRequestConfig
    name: wattnap
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: wattnap
spec:
  provisioningClassName: wake.wattnap.io
  # Keeps a job in the rack that was woken for it. Both values are your nodes' label for the rack.
  podSetUpdates:
    nodeSelector:
      - key: example.com/rack
        valueFromProvisioningClassDetail: example.com/rack
