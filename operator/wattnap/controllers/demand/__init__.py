"""Sources of demand other than pending pods: Bookings, CronJobs, flexible work, gangs, buffers.

A new source is one controller here, and one line in `manager.controllers`.
"""
