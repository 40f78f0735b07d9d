"""The commands that read a cluster and change nothing."""
