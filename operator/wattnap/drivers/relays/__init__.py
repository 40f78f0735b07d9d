"""Outlets behind a protocol of their own. Each is a `Relay`, which `driver` makes a Driver."""
