"""Algorithms that learn from their newest batch alone."""
