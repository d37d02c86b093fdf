"""Tries saving and restoring an env on copies, without ever reaching outside this process."""
