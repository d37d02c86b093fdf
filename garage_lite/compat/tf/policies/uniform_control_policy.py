"""A policy that acts at random."""

from garage_lite.compat.np.policies.uniform_random_policy import UniformRandomPolicy
from garage_lite.compat.tf.policies.policy import Policy

__all__ = ["UniformControlPolicy"]


class UniformControlPolicy(UniformRandomPolicy, Policy):
    """Takes every action with the same chance."""
