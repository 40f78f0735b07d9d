"""The work that commands do without the operator: doctor's scan, a direct wake, the uninstall.

It reuses the controllers' view of the cluster. Flags and printing belong in `cli`.
"""
