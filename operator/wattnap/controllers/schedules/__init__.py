"""Keeps each EnergySchedule's values current, from its spec, a file or a feed.

The providers' formats are parsed in `wattnap.signals`.
"""
