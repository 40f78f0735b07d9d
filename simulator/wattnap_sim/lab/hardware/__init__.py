"""The simulated machines with their BMCs, outlets and SSH servers.

Nothing here knows Kubernetes; the kubelets are in `nodes`. Start at `machine`.
"""
