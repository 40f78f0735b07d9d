"""`wattnap demo`: a short workload in the lab, under the operator, with the wattmeters read.

The workload, the live view and the summary each have a module. Start at `run`.
"""
