"""The commands that run the simulator: the lab, replays, batch plans and studies.

They only parse flags and print. They import `wattnap_sim` inside the command, to keep `--help`
fast.
"""
