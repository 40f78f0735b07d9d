# What Wattnap manages. The chart installs the operator and the CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pool.yaml
  # Add your PowerDevices and PowerProfiles: see docs/how-to/onboard-machines.md.
