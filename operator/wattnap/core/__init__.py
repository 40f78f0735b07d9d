"""Every decision, as pure functions: no I/O and no clock.

Start at `decide`, which lists the stages. The operator and the replay both call it, so any rule
about when a node sleeps or wakes belongs here. A folder imports only those below it in the layers
of pyproject.toml.
"""
