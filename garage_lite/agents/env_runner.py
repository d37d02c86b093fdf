"""Trains an agent for a number of episodes, with the logs and snapshots of `LocalRunner`."""

import inspect
import math
import numbers
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from garage_lite import spaces
from garage_lite.agents.agent import Agent
from garage_lite.agents.as_policy import ActsAndLearns, AgentPolicy, metrics_of, policy_of
from garage_lite.agents.fitted_env import fit_to_agent
from garage_lite.core import (
    ConfigError,
    Configurable,
    StepBatch,
    configurable,
    logger,
    tabular,
    tree,
)
from garage_lite.core.protocols import EnvSource
from garage_lite.core.settings import Count, check
from garage_lite.core.whole_state import as_stateful
from garage_lite.envs import GarageEnv, GymEnv, copy_env
from garage_lite.experiment import LocalRunner
from garage_lite.experiment.files.run_folder import RunFolder, fresh_folder
from garage_lite.experiment.result_types import SomePolicy
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.infos import InfoChoice

#: The progress bar assumes this length if a task has no time limit.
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

    agent: ActsAndLearns
    reward_goal: float | None = None
    window: Count = 10

    state_fields = ("_agent", "scores")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.reward_goal, numbers.Real | None):
            raise ConfigError(f"reward_goal must be a number or None, not {self.reward_goal!r}.")
        self._agent = as_stateful(self.agent)
        self.scores: list[float] = []

    @property
    def policy(self) -> SomePolicy:
        """What the run's policy file holds."""
        return policy_of(self.agent)

    def train(self, runner: LocalRunner) -> None:
        sampler, n_envs = runner.sampler, runner.sampler.n_envs or 1
        actor = AgentPolicy(self.agent, sampler.spec, n_envs)
        if self._is_done(runner):
            return
        infos = self._needed_infos()
        for _ in runner.step_epochs():
            while not sampler.recent_scores:
                steps = sampler.obtain_steps(actor, n_envs, infos=infos)
                self._step_agent(steps, n_envs, with_info=bool(infos))
            self.scores += [score.value for score in sampler.recent_scores]
            tabular.record("Episodes", len(self.scores))
            for name, value in metrics_of(self.agent).items():
                tabular.record(name, value)
            if self._is_done(runner):
                runner.stop()

    def _needed_infos(self) -> InfoChoice:
        # A user's own `step` may have no argument for the info.
        takes_info = "info" in inspect.signature(self.agent.step).parameters
        return self.agent._needed_infos if takes_info and isinstance(self.agent, Agent) else False

    def _step_agent(self, steps: StepBatch, n_envs: int, *, with_info: bool) -> None:
        """Pass one step of each env to the agent. A single env's values get no batch axis."""
        row = tree.index(steps.to_transitions(), (0, 0) if n_envs == 1 else 0)
        transition = (
            row["observations"],
            row["actions"],
            row["rewards"],
            row["next_observations"],
            row["terminals"],
            row["timeouts"],
        )
        if with_info and isinstance(self.agent, Agent):
            infos = [tree.index(steps.env_infos, (0, i)) for i in range(n_envs)]
            self.agent.step(*transition, info=infos)
        else:
            self.agent.step(*transition)

    def _is_done(self, runner: LocalRunner) -> bool:
        recent, goal = self.scores[-self.window :], self.reward_goal
        if goal is not None and len(recent) == self.window and np.mean(recent) >= goal:
            logger.log(f"Reached the goal of {goal:g} after {len(self.scores)} episodes.")
            return True
        return len(self.scores) >= runner.n_epochs


class MultiSyncEnvRunner:
    """Steps several tasks together. The agent needs `num_workers=len(tasks)`.

    Args:
        tasks: Envs or ids. The runner steps these very envs and leaves them open. An env that is
            listed more than once is copied.
        max_iterations: Cut episodes off after this many steps.
        folder: Keep logs and checkpoints here.
        window: The goal is reached when the mean score of this many episodes in a row reaches it.
    """

    def __init__(
        self,
        tasks: Sequence[EnvSource],
        agent: ActsAndLearns,
        max_iterations: int | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
        window: int = 10,
        console: bool = True,
    ) -> None:
        if not isinstance(tasks, list | tuple) or not tasks:
            raise ConfigError("tasks must be a list of envs. For a single one, use EnvRunner.")
        self.tasks, self.agent = list(tasks), agent
        self._envs: list[GymEnv] = []
        for index, task in enumerate(tasks):
            is_repeat = not is_recipe(task) and any(task is other for other in tasks[:index])
            self._envs.append(fit_to_agent(GymEnv(copy_env(task) if is_repeat else task), agent))
        self._max_iterations = check("max_iterations", max_iterations, Count | None)
        self._folder = None if folder is None else Path(folder)
        self._window, self._console = check("window", window, Count), console
        AgentPolicy(agent, self._envs[0].spec, len(tasks))  # Refuses an agent that does not fit.

    def run(
        self,
        reward_goal: float | None = None,
        max_episodes: int = 2_000,
        force_new: bool = False,
        *,
        max_iterations: int | None = None,
    ) -> list[float]:
        """Train until the goal or `max_episodes`, and return every finished episode's score.

        If the folder holds a run, it is continued: its checkpoint replaces the agent's state, and
        its episodes count. With `force_new`, that run is moved to a folder beside this one, and a
        new run starts. `max_iterations` replaces the runner's own for this call.
        """
        max_episodes = check("max_episodes", max_episodes, Count)
        limit = check("max_iterations", max_iterations, Count | None) or self._max_iterations
        envs = [_cut_off(env, limit) for env in self._envs]
        loop = AgentLoop(agent=self.agent, reward_goal=reward_goal, window=self._window)
        folder = self._folder
        if folder is not None and force_new and RunFolder(folder).holds_run():
            _move_aside(folder)
        # The runner is never closed, because that would close the user's envs.
        runner = LocalRunner(folder, console=self._console)
        runner.setup(loop, envs)
        if folder is not None and RunFolder(folder).holds_run():
            runner.restore(folder)
            runner.resume(max(max_episodes, runner.epoch))
        else:
            runner.train(max_episodes, envs[0].spec.max_episode_length or _GUESSED_EPISODE_LENGTH)
        return loop.scores


class _RunnerOptions(TypedDict, total=False):
    folder: str | os.PathLike[str] | None
    window: int
    console: bool


class EnvRunner(MultiSyncEnvRunner):
    """Trains an agent on one task."""

    def __init__(
        self,
        task: EnvSource,
        agent: ActsAndLearns,
        max_iterations: int | None = None,
        **options: Unpack[_RunnerOptions],
    ) -> None:
        super().__init__([task], agent, max_iterations, **options)
        self.task = task


def _cut_off(env: GymEnv, limit: int | None) -> GymEnv:
    if limit is None or limit >= (env.spec.max_episode_length or math.inf):
        return env
    return GymEnv(env.env, max_episode_length=limit)


def _move_aside(path: Path) -> None:
    folder = RunFolder(path)
    with folder.locked():
        folder.move_run_to(fresh_folder(folder.path.with_name(f"{folder.path.name}_old")))
