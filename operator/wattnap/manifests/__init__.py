"""Reads users' YAML, and validates it and its references without a cluster."""
