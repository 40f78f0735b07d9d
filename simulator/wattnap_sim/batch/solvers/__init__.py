"""The algorithms that plan a batch, and their lower bounds.

`locfirst`, `best` and `exact` are the solvers, and the other modules are their parts. Nothing here
imports the checker, and the checker imports nothing from here.
"""
