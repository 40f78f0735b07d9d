"""Requests to the API server: reads, watches, the Lease, Events and patches.

`rest` is the client. Each other module is one kind of request, and makes no decision.
"""
