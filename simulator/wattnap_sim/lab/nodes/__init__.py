"""What makes a simulated machine a Kubernetes node: its kubelet, its pods and its volumes."""
