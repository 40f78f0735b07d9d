"""Requests to the API server: reads, watches, the Lease, Events and patches."""
