"""Carries a plan out: steps each device, checks it before a power-off, and sends the commands."""
