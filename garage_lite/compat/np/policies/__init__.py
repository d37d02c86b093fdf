"""Policies that need no framework."""

from garage_lite.compat.np.policies.policy import Policy

__all__ = ["Policy"]
