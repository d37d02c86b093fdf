"""Algorithms for teams, in which every agent acts on its own observation."""
