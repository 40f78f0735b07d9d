"""The fault simulation: the real operator on a virtual clock, against a model of a cluster.

`episode.run_episode` runs one seed. Nothing here opens a socket or waits for real time.
"""
