"""Converts Kubernetes objects to the core's values. Nothing here does I/O."""
