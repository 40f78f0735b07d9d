"""Sources of demand other than pending pods: Bookings, CronJobs and flexible work."""
