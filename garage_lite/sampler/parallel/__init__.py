"""Samplers whose workers run in other processes, which `garage_lite.transport` starts."""
