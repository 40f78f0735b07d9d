"""Offline plans for MapReduce-shaped batches, behind `wattnap plan` and `wattnap dispatch`.

The batch file's reader, the checker and the views belong here, and the algorithms in `solvers`.
Start at `planner`.
"""
