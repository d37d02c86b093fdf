"""Training in games, through the runner."""
