"""Simulated machines, and the experiments that run on them.

`lab` runs a real control plane in real time, `replay` runs job logs in virtual time, and `batch`
plans jobs offline. `studies` and `demo` build on these. Nothing here imports the operator's
controllers.
"""
