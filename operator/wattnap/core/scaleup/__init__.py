"""The stages that keep nodes awake or wake them: for pods, bookings, holds and floors.

They run before those of `scaledown`, and mark in the Cycle the nodes that must not sleep.
"""
