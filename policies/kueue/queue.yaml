# A queue for two racks of four nodes with 8 GPUs each, with topology-aware scheduling.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: racks
spec:
  levels:
    - nodeLabel: example.com/rack
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gpu
spec:
  nodeLabels:
    wattnap.io/pool: batch
  topologyName: racks
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: gpu
  annotations:
    wattnap.io/wake-ahead: "true" # Boots the next job's nodes before its quota is free.
spec:
  namespaceSelector: {}
  queueingStrategy: StrictFIFO
  admissionChecksStrategy:
    admissionChecks:
      - name: wattnap
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: gpu
          resources: # Count the sleeping nodes too.
            - {name: cpu, nominalQuota: 256}
            - {name: memory, nominalQuota: 4Ti}
            - {name: nvidia.com/gpu, nominalQuota: 64}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: gpu
  namespace: default
spec:
  clusterQueue: gpu
