"""`wattnap bench scale`: the operator's time, memory and CPU on a large cluster.

`operator_cost` measures in a lab, and `plan_time` in memory. Start at `run`.
"""
