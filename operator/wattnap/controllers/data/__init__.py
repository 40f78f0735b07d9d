"""Reads Datasets, and reports how many of their replicas are awake.

The choice of which holders stay awake is in `core.data`.
"""
