"""Lets the core's samplers act for an exploration policy."""

from typing import Any

from garage_lite.compat._facade import core_of
from garage_lite.compat.np.exploration_policies._translated import (
    DecayingExploration,
    TranslatedExploration,
)
from garage_lite.sampler import Exploration


def split_exploration(agent: Any) -> tuple[Any, Exploration | None]:
    """The policy and the exploration with which a sampler of the core acts as any agent does."""
    if isinstance(agent, TranslatedExploration) and _can_stand_in(agent):
        return core_of(agent.policy), agent._core_exploration()
    return core_of(agent), None


def count_steps(agent: Any, n_steps: int) -> None:
    """Move an agent's decay on, after a sampler has collected a batch for it."""
    if isinstance(agent, DecayingExploration):
        if _can_stand_in(agent):  # Otherwise it acted by itself, and counted as it did.
            agent._total_env_steps += n_steps
        agent._steps_before_batch = agent._total_env_steps - n_steps


def _can_stand_in(agent: TranslatedExploration) -> bool:
    """Whether the core's `Exploration` does all that the agent's own methods would."""
    methods = agent.get_action, agent.get_actions, agent.reset
    return all(method.__module__.startswith("garage_lite.") for method in methods)
