"""Converts Kubernetes objects to the core's values, such as a pod's requests and constraints.

Kubernetes' rules for volumes, devices and admission are modelled here. Only
`attachments.read_storage` does I/O.
"""
