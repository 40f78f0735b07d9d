"""Sources of demand other than pending pods: Bookings, CronJobs and flexible work.

A new source is one controller here, and one line in `manager.controllers`.
"""
