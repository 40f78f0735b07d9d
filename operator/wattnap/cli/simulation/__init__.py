"""The commands that run the simulator: the lab, replays, batch plans and studies."""
