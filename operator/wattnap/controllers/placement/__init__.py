"""Steers kube-scheduler, through taints and rank labels and through the extender."""
