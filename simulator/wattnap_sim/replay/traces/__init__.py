"""Reads job logs and recordings into a Trace, and records a live cluster."""
