"""Carries a plan out: steps each device, checks it before a power-off, and sends the commands.

`core.lifecycle` decides each step. Start at `controller`.
"""
