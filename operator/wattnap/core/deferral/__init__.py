"""Chooses when flexible work starts, by price or carbon.

Start at `planner`. `capacity` estimates the room for the work, and `start_times` fits it in.
"""
