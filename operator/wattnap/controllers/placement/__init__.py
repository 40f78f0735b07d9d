"""Steers kube-scheduler, through taints and rank labels and through the extender.

The order of nodes comes from `core.scheduling`.
"""
