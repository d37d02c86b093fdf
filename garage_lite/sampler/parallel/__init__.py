"""Sampling in other processes. `processes` and `cluster` differ only in how messages travel."""
