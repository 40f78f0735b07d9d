"""The stages that put nodes to sleep: empty nodes, drains, and nodes over a cap."""
