"""Translates garage's agents and envs for the core's samplers, and their batches back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from garage_lite import core
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._exploration import advance_decay, split_exploration
from garage_lite.compat._facade import core_of
from garage_lite.compat._types import Agent, AgentUpdate
from garage_lite.components import Policy
from garage_lite.core import EnvSpec, StepBatch, StepType, tree
from garage_lite.core.protocols import Action, Env, Info, Observation, PolicyLike
from garage_lite.core.tree import Tree
from garage_lite.envs import GymEnv, as_gym_env
from garage_lite.sampler import Exploration, Sampler


class OneAtATime:
    """Asks a user's policy for single actions, as garage's default worker does.

    Such a policy often leaves `get_actions` unimplemented, and its `reset` may take no flags.
    """

    clip_actions = False

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        return self.agent.get_action(observation)

    def reset(self) -> None:
        self.agent.reset()


class AllAtOnce:
    """Asks a user's policy for the actions of all envs together."""

    clip_actions = False

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    def get_actions(self, observations: Tree) -> tuple[Tree, Info]:
        return self.agent.get_actions(np.asarray(observations))

    def reset(self, do_resets: np.ndarray) -> None:
        self.agent.reset(do_resets)


def is_built_in_agent(agent: Agent) -> bool:
    """Whether the agent runs no user's code, so a core sampler can act for it in many envs."""
    return _is_built_in(split_exploration(agent)[0])


def _is_built_in(policy: object) -> bool:
    return isinstance(policy, Policy) and policy.has_built_in_forward


def collect_episodes(
    sampler: Sampler, agent: Agent, *, is_batched: bool, **size: Any
) -> EpisodeBatch:
    """Collect whole episodes. `size` holds the keywords of `obtain_episodes` that say how many."""
    actor, exploration = _actor_and_exploration(agent, is_batched)
    episodes = sampler.obtain_episodes(actor, exploration=exploration, all_infos=True, **size)
    advance_decay(agent, len(episodes.rewards))
    return EpisodeBatch.from_core(episodes)


def collect_fragments(sampler: Sampler, agent: Agent, n_steps: int, longest: int) -> EpisodeBatch:
    """Collect the next steps of each env, cut into fragments of at most `longest` steps."""
    actor, exploration = _actor_and_exploration(agent, is_batched=True)
    steps = sampler.obtain_steps(actor, n_steps, exploration=exploration, all_infos=True)
    advance_decay(agent, len(steps))
    return EpisodeBatch.from_core(_as_fragments(steps, sampler.spec, longest))


def _actor_and_exploration(agent: Any, is_batched: bool) -> tuple[PolicyLike, Exploration | None]:
    policy, exploration = split_exploration(agent)
    if _is_built_in(policy):
        return policy, exploration
    acting = agent if exploration is None else agent.policy
    return AllAtOnce(acting) if is_batched else OneAtATime(acting), exploration


def updated_agent(agent: Any, update: AgentUpdate) -> Any:
    """The agent after an update, which is its new parameters, another agent, or None."""
    if isinstance(update, Mapping | tuple | np.ndarray):
        agent.set_param_values(update)
        return agent
    return agent if update is None else update


def as_core_env(env: Env, max_episode_length: float | None) -> GymEnv:
    """The core's adapter for an env, with the time limit shortened to `max_episode_length`."""
    adapter = as_gym_env(core_of(env))
    if max_episode_length and max_episode_length < (adapter.spec.max_episode_length or math.inf):
        return GymEnv(adapter, max_episode_length=int(max_episode_length))
    return adapter


def count_tasks(env: object) -> int:
    """The `num_tasks` of a multi-task env, such as a `MultiEnvWrapper`. For other envs, 1."""
    return getattr(env, "num_tasks", 1)


def _as_fragments(steps: StepBatch, spec: EnvSpec, longest: int) -> core.EpisodeBatch:
    """Each env's steps, cut after every `longest` rows and wherever an episode ends."""
    is_cut = steps.ends.copy()
    is_cut[longest - 1 :: longest] = is_cut[-1] = True
    step_types = np.select(
        [steps.terminals, steps.timeouts, steps.timesteps == 0],
        [StepType.TERMINAL, StepType.TIMEOUT, StepType.FIRST],
        StepType.MID,
    )
    columns = {
        "observations": steps.observations,
        "last_observations": steps.next_observations,
        "actions": steps.actions,
        "rewards": steps.rewards,
        "step_types": step_types.astype(np.int8),
        "env_infos": steps.env_infos,
        "agent_infos": steps.agent_infos,
    }
    by_env = tree.merge_leading(tree.map_leaves(lambda array: array.swapaxes(0, 1), columns))
    last_rows = np.flatnonzero(is_cut.T)
    by_env["last_observations"] = tree.index(by_env["last_observations"], last_rows)
    return core.EpisodeBatch(env_spec=spec, lengths=np.diff(last_rows, prepend=-1), **by_env)
