"""Writes the status of pools, policies and devices, and records Events.

The other kinds' statuses are written by their own features' controllers.
"""
