"""The state machine that takes one device through its phases, and the checks on a device."""
