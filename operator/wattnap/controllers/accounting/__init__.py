"""Counts each pool's kWh, money and CO2, in total and by month."""
