"""Software to run in a lab: generated workloads, and stand-ins for other projects' operators.

A stand-in acts out only the behaviour that matters to a drain, and builds on `stand_in`.
"""
