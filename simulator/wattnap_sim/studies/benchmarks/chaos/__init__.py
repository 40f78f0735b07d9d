"""`wattnap bench chaos`: seeded faults in the lab, judged by the hardware's record.

`faults` injects them, `load` keeps pods running, and `run` counts the harm.
"""
