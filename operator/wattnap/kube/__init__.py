"""The operator's access to the Kubernetes API server.

`types` declares the fields that are read, `client` sends the requests, `convert` and `blockers`
turn objects into the core's values, and `cache` keeps those current.
"""
