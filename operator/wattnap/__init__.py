"""Wattnap powers idle Kubernetes nodes off and wakes them for pending pods.

`core` decides, `controllers` carries the decisions out, and `cli` is the command. Only small
modules that any layer may need belong at this level. No module here is a public API.
"""
