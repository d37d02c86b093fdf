"""Algorithms that train a policy to adapt to a new task from a few episodes."""
