"""The operator's process: leader election, probes, kopf and the control loop.

Start at `main`. Features belong in `wattnap.controllers`, and are listed in `controllers` here.
"""
