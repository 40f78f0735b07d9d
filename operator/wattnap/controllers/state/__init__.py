"""The cluster as the operator knows it: devices, pools, and the core's view of each node.

State that several controllers read belongs here. Start at `cluster.Fleet`.
"""
