"""`wattnap bench chaos`: seeded faults in the lab, judged by the hardware's record.

`faults` and `meddling` inject them, `load` keeps pods running, `soak` looks for leaks, and `run`
counts the harm.
"""
