"""Reads job logs and recordings into a Trace, and records a live cluster.

Start at `readers`. Parsing that several formats share belongs here, and each format in `formats`.
"""
