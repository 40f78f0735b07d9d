"""`wattnap bench scale`: the operator's time, memory and CPU on a large cluster."""
