"""The replayed cluster: its nodes, their true hardware, and a model of the scheduler.

Anything that stands in for Kubernetes or for a machine during a replay belongs here.
"""
