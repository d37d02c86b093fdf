"""Trains an agent for a number of episodes, on `LocalRunner`'s logs and snapshots."""

import contextlib
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.agents.as_policy import AgentPolicy
from garage_lite.core import ConfigError, Configurable, configurable, logger, tabular, tree
from garage_lite.core.foreign_state import as_stateful
from garage_lite.core.settings import Count, check
from garage_lite.envs import GarageEnv, GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.experiment.files.run_folder import RunFolder, fresh_folder

_RUN_FILES = ("config.json", "debug.log", "policy.safetensors", "progress.csv", "snapshots")
#: Only for the progress bar, where a task has no time limit.
_GUESSED_EPISODE_LENGTH = 1_000


class GymTask(GarageEnv):
    """An env that knows the sizes from which agents are made."""

    @property
    def name(self) -> str:
        return self.env_or_id if isinstance(self.env_or_id, str) else type(self.unwrapped).__name__

    @property
    def state_size(self) -> int:
        return int(self.observation_space.flat_dim)

    @property
    def action_size(self) -> int:
        return int(self.action_space.flat_dim)

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.action_space, spaces.Discrete)


@configurable
class AgentLoop(Configurable):
    """An agent as an algorithm for `LocalRunner`. An epoch lasts until an episode ends."""

    agent: Any
    reward_goal: float | None = None
    window: Count = 10

    state_fields = ("_agent", "scores")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._agent = as_stateful(self.agent)
        self.scores: list[float] = []

    @property
    def policy(self) -> Any:
        """For the run's policy file."""
        policy = getattr(self.agent, "policy", None)
        return self.agent if policy is None else policy

    def train(self, runner: LocalRunner) -> None:
        sampler, n_envs = runner.sampler, runner.sampler.n_envs or 1
        actor = AgentPolicy(self.agent, sampler.spec, n_envs)
        if self._is_done(runner):
            return
        for _ in runner.step_epochs():
            while not sampler.recent_scores:
                row = tree.index(sampler.obtain_steps(actor, n_envs).to_transitions(), 0)
                row = tree.index(row, 0) if n_envs == 1 else row
                names = "observations actions rewards next_observations terminals timeouts"
                self.agent.step(*(row[name] for name in names.split()))
            self.scores += [score.value for score in sampler.recent_scores]
            tabular.record("Episodes", len(self.scores))
            for name, value in getattr(self.agent, "metrics", {}).items():
                tabular.record(name, value)
            if self._is_done(runner):
                runner.stop()

    def _is_done(self, runner: LocalRunner) -> bool:
        recent, goal = self.scores[-self.window :], self.reward_goal
        if goal is not None and len(recent) == self.window and np.mean(recent) >= goal:
            logger.log(f"Reached the goal of {goal:g} after {len(self.scores)} episodes.")
            return True
        return len(self.scores) >= runner.n_epochs


class MultiSyncEnvRunner:
    """Steps several tasks together. The agent needs `num_workers=len(tasks)`.

    Args:
        tasks: Envs or ids. Each is stepped itself, not a copy.
        max_iterations: Cut episodes off after this many steps.
        folder: Keep logs and checkpoints here.
        window: The goal is reached when this many episodes in a row average it.
    """

    def __init__(
        self,
        tasks: Sequence[Any],
        agent: Any,
        max_iterations: int | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
        window: int = 10,
        console: bool = True,
    ) -> None:
        if not isinstance(tasks, list | tuple) or not tasks:
            raise ConfigError("tasks must be a list of envs. For a single one, use EnvRunner.")
        limit = check("max_iterations", max_iterations, Count | None)
        self.tasks, self.agent = list(tasks), agent
        self._envs = [GymEnv(task) for task in tasks]
        if limit and limit < (self._envs[0].spec.max_episode_length or math.inf):
            self._envs = [GymEnv(env.env, max_episode_length=limit) for env in self._envs]
        self._folder = None if folder is None else Path(folder)
        self._window, self._console = check("window", window, Count), console
        AgentPolicy(agent, self._envs[0].spec, len(tasks))  # Refuses an agent that does not fit.

    def run(
        self, reward_goal: float | None = None, max_episodes: int = 2_000, force_new: bool = False
    ) -> list[float]:
        """Train until the goal or `max_episodes`, and return every finished episode's score.

        If the folder holds a run, it is continued: its checkpoint replaces the agent's state, and
        its episodes count. With `force_new` it is moved to a folder beside this one instead.
        """
        max_episodes = check("max_episodes", max_episodes, Count)
        is_used = self._folder is not None and RunFolder(self._folder).holds_run()
        if self._folder is not None and is_used and force_new:
            _move_aside(self._folder)
        loop = AgentLoop(agent=self.agent, reward_goal=reward_goal, window=self._window)
        with contextlib.closing(LocalRunner(self._folder, console=self._console)) as runner:
            runner.setup(loop, self._envs)
            if self._folder is not None and is_used and not force_new:
                runner.restore(self._folder)
                runner.resume(max(max_episodes, runner.epoch))
            else:
                length = self._envs[0].spec.max_episode_length or _GUESSED_EPISODE_LENGTH
                runner.train(max_episodes, length)
        return loop.scores


class EnvRunner(MultiSyncEnvRunner):
    """Trains an agent on one task."""

    def __init__(self, task: Any, agent: Any, max_iterations: int | None = None, **options: Any):
        super().__init__([task], agent, max_iterations, **options)
        self.task = task


def _move_aside(folder: Path) -> None:
    with RunFolder(folder).locked():
        target = fresh_folder(folder.absolute().with_name(f"{folder.absolute().name}_old"))
        for path in folder.iterdir():
            is_ours = path.name in _RUN_FILES or path.name.startswith("events.out.tfevents.")
            if is_ours:
                path.rename(target / path.name)
