"""The values that a decision reads and returns: Snapshot, Policy, Plan and DeviceState.

Nothing here decides anything.
"""
