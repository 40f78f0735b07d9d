"""Reports which rules are in force, and calls their webhooks.

The rules are evaluated in `core.energy`.
"""
