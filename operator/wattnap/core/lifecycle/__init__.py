"""The state machine that takes one device through its phases, and the checks on a device.

Start at `state_machine.step`. The stages say which nodes should be awake, and the code here says
what to do next about one of them.
"""
