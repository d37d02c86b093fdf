"""Policies that need no framework."""

from garage_lite.compat.np.policies.fixed_policy import FixedPolicy
from garage_lite.compat.np.policies.policy import Policy
from garage_lite.compat.np.policies.scripted_policy import ScriptedPolicy
from garage_lite.compat.np.policies.uniform_random_policy import UniformRandomPolicy

__all__ = ["FixedPolicy", "Policy", "ScriptedPolicy", "UniformRandomPolicy"]
