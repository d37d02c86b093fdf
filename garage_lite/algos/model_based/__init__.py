"""Algorithms that learn a model of the env, to spare real steps."""
