"""Chooses when flexible work starts, by price or carbon."""
