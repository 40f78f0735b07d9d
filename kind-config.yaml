# The cluster of `make kind`. Its one real node runs the operator and the simulator, which
# registers the workers as fake Nodes. `make kind-workers` switches real ones instead.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: wattnap
nodes:
  - role: control-plane
