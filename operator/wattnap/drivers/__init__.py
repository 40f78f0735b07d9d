"""Drivers read a machine, power it on and power it off.

`base` has the protocol. A new driver is one module with a `build` function, and one line in
`registry`. A driver decides nothing.
"""
