"""Collects readings of watts and load, from which each machine's profile is learned.

The fitting itself is in `core.metering`.
"""
