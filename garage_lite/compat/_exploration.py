"""Translates garage's exploration policies for the core's samplers.

In garage an exploration policy wraps a policy. The core's samplers take the policy and an
`Exploration` separately, which lets them act without calling the wrapper at each step.
"""

from typing import Any

from garage_lite.compat._facade import core_of
from garage_lite.compat._subclasses import is_library_code
from garage_lite.compat._types import Agent
from garage_lite.compat.np.exploration_policies._translated import (
    DecayingExploration,
    TranslatedExploration,
)
from garage_lite.sampler import Exploration


def split_exploration(agent: Agent) -> tuple[Any, Exploration | None]:
    """The policy and the exploration with which a core sampler acts as the agent would."""
    if isinstance(agent, TranslatedExploration) and _has_built_in_methods(agent):
        return core_of(agent.policy), agent._core_exploration()
    return core_of(agent), None


def advance_decay(agent: Agent, n_steps: int) -> None:
    """Tell an agent whose exploration decays that a sampler has collected `n_steps` for it."""
    if isinstance(agent, DecayingExploration):
        if _has_built_in_methods(agent):  # Otherwise its own methods acted, and counted the steps.
            agent._total_env_steps += n_steps
        agent._steps_before_batch = agent._total_env_steps - n_steps


def _has_built_in_methods(agent: TranslatedExploration) -> bool:
    """Whether a user has replaced none of the methods that a core sampler would skip."""
    return all(map(is_library_code, (agent.get_action, agent.get_actions, agent.reset)))
