"""The agents that take seats in games."""
