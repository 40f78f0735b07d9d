"""`wattnap bench chaos`: seeded faults in the lab, judged by the hardware's record."""
