"""Writes the status of pools, policies and devices, and records Events."""
