"""Gathers single steps into whole episodes."""

import collections
import functools
import math
from collections.abc import Sequence

import numpy as np

from garage_lite.core import EnvSpec, EpisodeBatch, StepType, tree
from garage_lite.core.tree import Tree
from garage_lite.sampler.env_group import Ending, EnvGroup, StepInfos
from garage_lite.sampler.infos import (
    Info,
    copy_info,
    numeric_entries,
    stack_any_entries,
    stack_infos,
)


class EpisodeRecorder:
    """Keeps the steps of all envs as they come, and sorts them into episodes at the end.

    Attributes:
        endings: How each finished episode ended. An episode's number is its place in this list.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._rows: list[Tree] = []
        self._agent_infos: list[dict[str, np.ndarray]] = []
        self._env_infos: list[Info] = []
        # The numbers of the steps of each env's running episode, and of each finished episode.
        self._open: dict[int, list[int]] = collections.defaultdict(list)
        self._step_numbers: list[list[int]] = []
        self._open_reset_infos: dict[int, Info] = {}
        self._reset_infos: list[Info] = []
        self.endings: list[Ending] = []

    @property
    def n_steps(self) -> int:
        return len(self._env_infos)

    def note_starts(self, group: EnvGroup, active: list[int]) -> None:
        """Keep the reset info of each episode that is about to start. Call it before each step."""
        for env in active:
            if env not in self._open:
                self._open_reset_infos[env] = copy_info(group.reset_info(env))

    def add_steps(
        self,
        active: list[int],
        observations: Tree,
        actions: Tree,
        rewards: np.ndarray,
        agent_infos: dict[str, np.ndarray],
        env_infos: StepInfos,
    ) -> None:
        """Record one step of each active env. The arguments have a row for every env."""
        rows = np.array(active, np.int64)
        self._rows.append(tree.index((observations, actions, rewards), rows))
        self._agent_infos.append(tree.index(agent_infos, rows))
        for env in active:
            self._open[env].append(len(self._env_infos))
            self._env_infos.append(copy_info(env_infos[env]))

    def finish(self, ending: Ending) -> None:
        self._step_numbers.append(self._open.pop(ending.env))
        self._reset_infos.append(self._open_reset_infos.pop(ending.env, {}))
        self.endings.append(ending)

    def batch(self, episodes: Sequence[int], all_infos: bool = False) -> EpisodeBatch:
        """The episodes with these numbers. No steps may be added after this."""
        stack = stack_any_entries if all_infos else stack_infos
        endings = [self.endings[episode] for episode in episodes]
        steps = np.concatenate([self._step_numbers[episode] for episode in episodes])
        lengths = np.array([len(self._step_numbers[episode]) for episode in episodes])
        step_types = np.full(len(steps), StepType.MID, np.int8)
        step_types[np.cumsum(lengths) - lengths] = StepType.FIRST
        step_types[np.cumsum(lengths) - 1] = [
            StepType.TERMINAL if ending.terminal else StepType.TIMEOUT for ending in endings
        ]
        observations, actions, rewards, agent_infos = tree.index(self._columns, steps)
        return EpisodeBatch(
            env_spec=self._spec,
            observations=observations,
            last_observations=tree.stack([ending.observation for ending in endings]),
            actions=actions,
            rewards=rewards,
            step_types=step_types,
            lengths=lengths,
            env_infos=stack([self._env_infos[step] for step in steps.tolist()]),
            agent_infos=agent_infos,
            episode_infos=stack([self._reset_infos[episode] for episode in episodes]),
        )

    @functools.cached_property
    def _columns(self) -> Tree:
        rows, self._rows = self._rows, []  # Freed, or each frame would be held three times.
        return *tree.concatenate(rows), numeric_entries(self._agent_infos, np.concatenate)


class EpisodeQueue:
    """Starts an episode only if the running ones cannot reach `n_steps` even at their time limit.

    A batch then has just the episodes that one env would play, one after another.

    Args:
        quotas: The episodes that each env may play. The queue sets them to 0 or 1.
    """

    def __init__(self, group: EnvGroup, quotas: list[float], n_steps: int) -> None:
        self._group, self._quotas, self._n_steps = group, quotas, n_steps
        self._limit = group.spec.max_episode_length or math.inf
        # Envs take turns, since each may have a task of its own.
        self._waiting = collections.deque(range(group.n_envs))
        quotas[:] = [0] * group.n_envs
        self.start_needed([], steps_taken=0)

    def start_needed(self, finished: list[int], steps_taken: int) -> None:
        """Take in the envs that have just ended an episode, and start as many as are needed."""
        for env in finished:
            self._quotas[env] = 0
        self._waiting += finished
        timesteps = self._group.timesteps.tolist()
        running = (env for env, quota in enumerate(self._quotas) if quota)
        most_steps = steps_taken + sum(self._limit - timesteps[env] for env in running)
        while self._waiting and most_steps < self._n_steps:
            self._quotas[self._waiting.popleft()] = 1
            most_steps += self._limit
