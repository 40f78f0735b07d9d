"""The commands that act on a cluster, and the one that runs the operator."""
