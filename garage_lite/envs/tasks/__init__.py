"""Families of tasks, for meta-learning and multi-task learning."""
