"""Several envs as the tasks of one, with a function that chooses the task of each episode."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from garage_lite import spaces
from garage_lite.compat._environment import Environment, unwrapped
from garage_lite.compat._facade import Facade
from garage_lite.compat.envs import _one_hot
from garage_lite.compat.envs._adapter import AdaptedEnvironment, TimeoutFirst, as_four_values
from garage_lite.compat.envs._wrapper import as_environment, is_gym_style
from garage_lite.core import ConfigError, EnvSpec, configurable
from garage_lite.core.errors import unknown_name
from garage_lite.core.protocols import Action, Env, EnvSource, Observation
from garage_lite.envs import MultiTaskEnv
from garage_lite.envs.protocol import Info
from garage_lite.envs.scores import TASK_NAME
from garage_lite.envs.tasks.task_ids import TASK_ID

__all__ = ["MultiEnvWrapper", "round_robin_strategy", "uniform_random_strategy"]

#: Gives the next task from the number of tasks and the last one, which is None at first.
Strategy: TypeAlias = Callable[[int, int | None], int]

_MODES = ("add-onehot", "del-onehot", "vanilla")


def round_robin_strategy(num_tasks: int, last_task: int | None = None) -> int:
    """The tasks in turn, from 0."""
    return 0 if last_task in (None, num_tasks - 1) else last_task + 1


def uniform_random_strategy(num_tasks: int, _: int | None) -> int:
    """A uniformly random task, regardless of the last one."""
    return random.randrange(num_tasks)


class MultiEnvWrapper(AdaptedEnvironment, Facade):
    """Runs each episode in one of the envs. Attributes that it lacks come from that env.

    Each info has the `task_id`: the env's own if it gives one, or else its position.

    Args:
        envs: They must all have the same observation shape, and the same action shape.
        sample_strategy: Chooses the position of the next episode's env.
        mode: "add-onehot" appends the task's one-hot id to each observation, "del-onehot" removes
            the one that the envs append, and "vanilla" leaves observations as they are.
        env_names: A different name for each env, which each info has as `task_name`.
    """

    def __init__(
        self,
        envs: Sequence[EnvSource],
        sample_strategy: Strategy = uniform_random_strategy,
        mode: str = "add-onehot",
        env_names: Sequence[str] | None = None,
    ) -> None:
        if mode not in _MODES:
            raise ConfigError(unknown_name("mode", mode, _MODES))
        if env_names is not None and not len(env_names) == len(set(env_names)) == len(envs):
            raise ConfigError(f"env_names needs {len(envs)} different names, not {env_names!r}.")
        tasks = _ChosenTasks(
            [as_environment(env) for env in envs],
            strategy=sample_strategy,
            mode=mode,
            task_names=env_names,
        )
        super().__init__(TimeoutFirst(tasks))
        self._is_gym_style = is_gym_style(envs[0])

    def to_core(self) -> Env:
        """The adapter. A user's subclass gives itself, so that samplers run its code."""
        return self._env if type(self) is MultiEnvWrapper else self

    @property
    def num_tasks(self) -> int:
        """The number of envs."""
        return len(self._env.env.envs)

    @property
    def task_space(self) -> spaces.Box:
        """The space of the one-hot ids."""
        return _one_hot.one_hot_space(self.num_tasks)

    @property
    def active_task_index(self) -> int | None:
        """The running task: None before the first reset, and the env's own number if it has one."""
        return self._env.env.active_task_index

    @property
    def unwrapped(self) -> Any:
        """The env inside all the wrappers of the running task."""
        return unwrapped(self._active_env)

    @property
    def render_modes(self) -> Sequence[str]:
        return self._active_env.render_modes

    def reset(self) -> Any:
        observation, info = super().reset()
        return observation if self._is_gym_style else (observation, info)

    def step(self, action: Action) -> Any:
        step = super().step(action)
        return as_four_values(step) if self._is_gym_style else step

    def render(self, mode: str) -> Any:
        return self._active_env.render(mode)

    def visualize(self) -> None:
        for env in self._env.env.envs:
            env.env.visualize()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return getattr(self._active_env, name)

    @property
    def _active_env(self) -> Environment:
        return self._env.env.active_env

    @property
    def _active_task_index(self) -> int | None:
        return self._env.env.last_task


@configurable
class _ChosenTasks(MultiTaskEnv):
    """The core's env of several tasks, with garage's choice of tasks, observations and infos."""

    strategy: Strategy
    mode: str

    state_fields = ("last_task", "seeded_tasks")

    def __post_init__(self) -> None:
        self.one_hot = False  # Keep the base class from adding an id: its layout differs.
        super().__post_init__()
        self.last_task: int | None = None
        self.seeded_tasks: list[int] = []
        self.one_hot = self.mode == "add-onehot"
        owner, space, n_tasks = "MultiEnvWrapper", self.observation_space, len(self.envs)
        if self.one_hot:
            self.observation_space = _one_hot.space_with_one_hot(owner, space, n_tasks)
        elif self.mode == "del-onehot":
            box = _one_hot.flat_box(owner, space)
            self.observation_space = spaces.Box(box.low[:-n_tasks], box.high[:-n_tasks])

    @property
    def active_env(self) -> Environment:
        return self._env(self._running).env

    @property
    def active_task_index(self) -> int | None:
        return getattr(self.active_env, "active_task_index", self.last_task)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        if seed is not None:
            self.seeded_tasks = []
        start = super().reset(seed=seed, options=options)
        self.last_task = self._running
        return start

    def _check_spaces(self, task: int, spec: EnvSpec, first: EnvSpec) -> None:
        for kind in ("observation_space", "action_space"):
            space = getattr(spec, kind)
            if space.shape != getattr(first, kind).shape:
                raise ConfigError(
                    f"Env {task} has the {kind} {space}, but the first has {getattr(first, kind)}. "
                    "MultiEnvWrapper needs the same shapes in all."
                )

    def _next_task(self) -> int:
        if self.task_order == "in_turn":  # An evaluation has asked for every task.
            return super()._next_task()
        task = self.strategy(len(self.envs), self.last_task)
        if task not in range(len(self.envs)):
            raise ConfigError(
                f"sample_strategy must give a number from 0 to {len(self.envs) - 1}, not {task!r}."
            )
        return int(task)

    def _episode_seed(self) -> int | None:
        """Seed each env once only: a new seed would restart an Atari game after a lost life."""
        if self._running in self.seeded_tasks:
            return None
        self.seeded_tasks.append(self._running)
        return super()._episode_seed()

    def _with_task(self, info: Info) -> Info:
        info = {TASK_ID: self._running, **info}
        if self.task_names is not None:
            info[TASK_NAME] = self.task_names[self._running]
        return info

    def _observe(self, observation: Observation) -> Observation:
        if self.one_hot:
            return _one_hot.with_one_hot(observation, self._running, len(self.envs))
        return observation[: -len(self.envs)] if self.mode == "del-onehot" else observation
