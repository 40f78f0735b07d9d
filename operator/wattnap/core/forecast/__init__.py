"""The sleep strategies that learn from a pool's work.

Start at `strategies`. `wdpm`, `curve` and `statistics` are the strategy WDPM, and the other modules
are Adaptive.
"""
