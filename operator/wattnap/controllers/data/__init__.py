"""Reads Datasets, and reports how many of their replicas are awake."""
