"""Makes PowerDevices from the inventories that people have, and writes one from PowerDevices.

A reader turns its format into an Inventory. `devices` and `matching` do not know the formats.
"""
