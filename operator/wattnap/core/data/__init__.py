"""The stages that keep replicas of data awake, and that put pods beside their data."""
