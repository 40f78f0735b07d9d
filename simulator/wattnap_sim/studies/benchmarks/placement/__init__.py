"""`wattnap bench placement`: the energy of a mixed fleet, and the speed of the extender."""
