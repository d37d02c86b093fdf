"""Gathers single steps into whole episodes."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from garage_lite.core import EnvSpec, EpisodeBatch, StepType, tree
from garage_lite.core.tree import Tree
from garage_lite.sampler.env_group import Ending, copy_info
from garage_lite.spaces.base import to_array


class EpisodeRecorder:
    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._open: dict[int, list[tuple[Any, ...]]] = collections.defaultdict(list)
        self.episodes: list[EpisodeBatch] = []
        self.n_steps = 0

    def add_step(
        self,
        env: int,
        observation: Tree,
        action: Tree,
        reward: float,
        agent_info: dict[str, Any],
        env_info: dict[str, Any],
    ) -> None:
        self._open[env].append((observation, action, reward, agent_info, copy_info(env_info)))
        self.n_steps += 1

    def finish(self, ending: Ending) -> EpisodeBatch:
        steps = self._open.pop(ending.env)
        observations, actions, rewards, agent_infos, env_infos = zip(*steps, strict=True)
        step_types = np.full(len(steps), StepType.MID, np.int8)
        step_types[0] = StepType.FIRST
        step_types[-1] = StepType.TERMINAL if ending.terminal else StepType.TIMEOUT
        episode = EpisodeBatch(
            env_spec=self._spec,
            observations=tree.stack(observations),
            last_observations=tree.stack([ending.observation]),
            actions=tree.stack(actions),
            rewards=np.array(rewards),
            step_types=step_types,
            lengths=np.array([len(steps)]),
            env_infos=stack_infos(env_infos),
            agent_infos=stack_infos(agent_infos),
        )
        self.episodes.append(episode)
        return episode


def stack_infos(infos: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """The entries that are numbers of one shape at every step."""
    stacked = {}
    for key in infos[0]:
        try:
            values = np.array([to_array(info[key]) for info in infos])
        except (KeyError, ValueError):
            continue
        if values.dtype.kind in "biuf":
            stacked[key] = values
    return stacked
