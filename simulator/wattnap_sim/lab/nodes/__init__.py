"""The Kubernetes side of a simulated machine: its kubelet, its pods and its volumes.

Code that writes to the API server on a machine's behalf belongs here. Start at `fleet`.
"""
