"""Feeds the sleep strategies with the work that they learn from, and stores what they learn.

The strategies themselves are in `core.forecast`.
"""
