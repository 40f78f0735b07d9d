"""The commands that act on a cluster, and the one that runs the operator.

A module parses its flags and prints the result. Longer work belongs in `admin` or `manager`.
"""
