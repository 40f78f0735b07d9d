"""`wattnap bench placement`: the energy of a mixed fleet, and the speed of the extender.

`replay` measures the first, and `bursts` the second in a lab.
"""
