"""garage's agents, envs and fragments as the core's samplers take and give them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from garage_lite import core
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._exploration import count_steps, split_exploration
from garage_lite.compat._facade import core_of
from garage_lite.components import Policy
from garage_lite.core import EnvSpec, StepBatch, StepType, tree
from garage_lite.envs import GymEnv, as_gym_env
from garage_lite.sampler import Exploration, Sampler


class OneAtATime:
    """Asks a user's policy for single actions, as garage's default worker does.

    Such a policy's `get_actions` is often left empty, and its `reset` takes no flags.
    """

    clip_actions = False

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    def get_action(self, observation: Any) -> Any:
        return self.agent.get_action(observation)

    def reset(self) -> None:
        self.agent.reset()


class AllAtOnce:
    """Asks a user's policy for the actions of all envs together."""

    clip_actions = False

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    def get_actions(self, observations: Any) -> Any:
        return self.agent.get_actions(np.asarray(observations))

    def reset(self, do_resets: np.ndarray) -> None:
        self.agent.reset(do_resets)


def acts_in_core(agent: Any) -> bool:
    """Whether a core sampler can act for any number of envs without calling the agent's code."""
    return _is_built_in(split_exploration(agent)[0])


def _is_built_in(policy: object) -> bool:
    return isinstance(policy, Policy) and policy.has_built_in_forward


def collect_episodes(
    sampler: Sampler, agent: Any, *, is_batched: bool, **size: Any
) -> EpisodeBatch:
    """Whole episodes. `size` has the keywords of `obtain_episodes` that say how many."""
    actor, exploration = _actor_and_exploration(agent, is_batched)
    episodes = sampler.obtain_episodes(actor, exploration=exploration, all_infos=True, **size)
    count_steps(agent, len(episodes.rewards))
    return EpisodeBatch.from_core(episodes)


def collect_fragments(sampler: Sampler, agent: Any, n_steps: int, longest: int) -> EpisodeBatch:
    """The next steps of each env, in pieces of at most `longest` steps."""
    actor, exploration = _actor_and_exploration(agent, is_batched=True)
    steps = sampler.obtain_steps(actor, n_steps, exploration=exploration, all_infos=True)
    count_steps(agent, len(steps))
    return EpisodeBatch.from_core(_as_fragments(steps, sampler.spec, longest))


def _actor_and_exploration(agent: Any, is_batched: bool) -> tuple[Any, Exploration | None]:
    policy, exploration = split_exploration(agent)
    if _is_built_in(policy):
        return policy, exploration
    acting = agent if exploration is None else agent.policy
    return AllAtOnce(acting) if is_batched else OneAtATime(acting), exploration


def updated_agent(agent: Any, update: Any) -> Any:
    """The agent after an update, which is its new parameters, another agent, or None."""
    if isinstance(update, Mapping | tuple | np.ndarray):
        agent.set_param_values(update)
        return agent
    return agent if update is None else update


def limited(env: Any, max_episode_length: float | None) -> GymEnv:
    """The core's env for one of garage's, with episodes of at most that length."""
    stepped = as_gym_env(core_of(env))
    if (max_episode_length or math.inf) < (stepped.spec.max_episode_length or math.inf):
        return GymEnv(stepped, max_episode_length=int(max_episode_length or 0))
    return stepped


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
