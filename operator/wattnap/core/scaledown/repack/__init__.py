"""The Standard preset's search for the cheapest set of nodes, and the move of pods onto it.

Start at `stage`. `search` chooses the nodes, `layout` places the pods, and `waves` evicts them.
"""
