"""Sends a run's config, rows and final policy to experiment trackers."""
