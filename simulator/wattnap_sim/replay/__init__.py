"""Replays a job log in virtual time through the operator's own decisions.

Start at `engine`. `traces` reads the logs, `cluster` models the nodes, `comparison` runs several
policies, and `output` shows the result.
"""
