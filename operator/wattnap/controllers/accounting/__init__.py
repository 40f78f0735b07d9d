"""Counts each pool's kWh, money and CO2, in total and by month.

The totals resume from the pool's status, which `status.pools` writes.
"""
