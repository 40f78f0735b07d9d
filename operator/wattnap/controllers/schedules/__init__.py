"""Keeps each EnergySchedule's values current, from its spec, a file or a feed."""
