# Data on the nodes' own disks. For HDFS, `wattnap dataset import` writes the Dataset.
apiVersion: wattnap.io/v1alpha1
kind: Dataset
metadata:
  name: clicks
spec:
  awakeReplicas: 1 # Of every block. With 0 all holders may sleep until a pod reads one.
  localityWait: 10m # How long a pod may wait for a holder to boot.
  blockSize: 128Mi # For the blocks that state no size.
  # A pod names what it reads:  wattnap.io/blocks: clicks/part-0,clicks/part-1
  # In an Indexed Job:          wattnap.io/blocks: clicks/part-{index}
  blocks:
    - {name: part-0, nodes: [store-1, store-2, store-3]}
    - {name: part-1, nodes: [store-2, store-4, store-5]}
    - {name: part-2, nodes: [store-3, store-5, store-6], size: 40Mi}
---
# Replicas stay awake under any policy. This one also puts pods beside their data, if they have
# `schedulerName: wattnap-scheduler`.
apiVersion: wattnap.io/v1alpha1
kind: EnergyPolicy
metadata:
  name: beside-the-data
spec:
  placement: Locality
  drain:
    # An evicted pod restarts on another node, and loses what it kept in an emptyDir or an
    # ephemeral volume. docs/reference/evictions.md says which pods move, and how to keep one.
    preset: Standard
