"""The commands that generate and check resources."""
