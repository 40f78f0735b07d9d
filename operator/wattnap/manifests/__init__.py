"""Reads users' YAML, and validates it and its references without a cluster.

Start at `load`. Checks across several resources belong here, and those of one resource in its model
in `api`.
"""
