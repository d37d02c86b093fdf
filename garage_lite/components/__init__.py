"""The logic of every network, shared by all back ends.

Build components from `garage_lite.torch` or `garage_lite.tf`. The bases here are for type
annotations and `isinstance`.
"""

from garage_lite.components.baselines import ValueNetwork
from garage_lite.components.component import Component
from garage_lite.components.dynamics import DynamicsModel
from garage_lite.components.policies import NetworkPolicy
from garage_lite.components.policy import Policy
from garage_lite.components.q_functions import ContinuousQFunction, DiscreteQFunction
from garage_lite.components.recurrence import MemoryAndActions, WithMemory
from garage_lite.components.team_critics import critic_spec
from garage_lite.components.team_views import agent_spec

__all__ = [
    "Component",
    "ContinuousQFunction",
    "DiscreteQFunction",
    "DynamicsModel",
    "MemoryAndActions",
    "NetworkPolicy",
    "Policy",
    "ValueNetwork",
    "WithMemory",
    "agent_spec",
    "critic_spec",
]
