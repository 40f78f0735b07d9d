"""The Standard preset's search for the cheapest set of nodes, and the move of pods onto it."""
