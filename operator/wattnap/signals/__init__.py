"""Reads prices, carbon intensities and temperatures from files, addresses and Prometheus.

Start at `read` for a file and at `fetch` for an address. Parsing that several providers share
belongs here, and each provider's own in `formats`.
"""
