"""Ways of drawing tasks. A task is an `EnvUpdate`, which gives an env that is set to it."""

import abc
from collections.abc import Callable, Sequence
from typing import Protocol, cast

import numpy as np

from garage_lite.compat._metaworld import Benchmark, Split, WrapEnv, WrapMetaWorld
from garage_lite.compat._refusals import refuse
from garage_lite.compat.sampler.env_update import (
    EnvUpdate,
    ExistingEnvUpdate,
    NewEnvUpdate,
    SetTaskUpdate,
)
from garage_lite.core import ConfigError
from garage_lite.core.protocols import Env
from garage_lite.envs.state import deep_copy

__all__ = [
    "ConstructEnvsSampler",
    "EnvPoolSampler",
    "MetaWorldTaskSampler",
    "SetTaskSampler",
    "TaskSampler",
]


class TaskSampler(abc.ABC):
    """The base of what meta-learning and multi-task scripts draw their tasks from."""

    @abc.abstractmethod
    def sample(self, n_tasks: int, with_replacement: bool = False) -> Sequence[EnvUpdate]:
        """Draw `n_tasks` tasks. Call a task to get its env.

        Args:
            with_replacement: Whether a task may come again before all of the others have come.
        """

    @property
    def n_tasks(self) -> int | None:
        """How many different tasks there are. None means that they cannot be counted."""
        return None


class ConstructEnvsSampler(TaskSampler):
    """Each task has a function that makes its env."""

    def __init__(self, env_constructors: Sequence[Callable[[], Env]]) -> None:
        self._constructors = env_constructors

    @property
    def n_tasks(self) -> int:
        return len(self._constructors)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[EnvUpdate]:
        if with_replacement:
            chosen = np.random.choice(self.n_tasks, n_tasks).tolist()
        else:
            chosen = _draw_evenly(n_tasks, self.n_tasks)
        return [NewEnvUpdate(self._constructors[place]) for place in chosen]


class _HasTasks(Protocol):
    def sample_tasks(self, n_tasks: int, /) -> Sequence[object]: ...


class SetTaskSampler(TaskSampler):
    """For a class of env that has `sample_tasks(n)` and `set_task(task)`.

    Args:
        env_constructor: The class. It is called without arguments.
        env: The env that is asked for tasks, by default a new one.
        wrapper: `wrapper(env, task)` wraps each env that is made for a task.
    """

    def __init__(
        self, env_constructor: type, *, env: Env | None = None, wrapper: WrapEnv | None = None
    ) -> None:
        self._env_type = env_constructor
        self._wrapper = wrapper
        self._source = cast(_HasTasks, env_constructor() if env is None else env)

    @property
    def n_tasks(self) -> int | None:
        """The env's `num_tasks`, if it has that."""
        return getattr(self._source, "num_tasks", None)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[EnvUpdate]:
        del with_replacement  # The env's sample_tasks decides whether tasks repeat, as in garage.
        tasks = self._source.sample_tasks(n_tasks)
        return [SetTaskUpdate(self._env_type, task, self._wrapper) for task in tasks]


class EnvPoolSampler(TaskSampler):
    """Each task is an env that exists already, so one call of `sample` cannot give it twice."""

    def __init__(self, envs: Sequence[Env]) -> None:
        self._pool = list(envs)

    @property
    def n_tasks(self) -> int:
        return len(self._pool)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[EnvUpdate]:
        if with_replacement:
            advice = "Two tasks would share one env. Use a ConstructEnvsSampler for that."
            refuse(self, "with_replacement", with_replacement, advice)
        if n_tasks > self.n_tasks:
            advice = f"It holds {self.n_tasks} envs. Call grow_pool({n_tasks}) first."
            refuse(self, "n_tasks", n_tasks, advice)
        return [
            ExistingEnvUpdate(self._pool[place]) for place in _draw_evenly(n_tasks, self.n_tasks)
        ]

    def grow_pool(self, new_size: int) -> None:
        """Add copies of the envs, spread evenly over them, until the pool holds `new_size`."""
        originals = _draw_evenly(new_size - self.n_tasks, self.n_tasks)
        self._pool += [deep_copy(self._pool[place]) for place in originals]


class MetaWorldTaskSampler(TaskSampler):
    """The tasks of a Meta-World benchmark, equally many of each of its envs in every batch.

    Args:
        benchmark: Such as `metaworld.ML10()`.
        kind: "train" or "test".
        wrapper: `wrapper(env, task)` wraps each env that is made for a task.
        add_env_onehot: Whether observations end in a one-hot of the env, for multi-task learning.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        kind: str,
        wrapper: WrapEnv | None = None,
        add_env_onehot: bool = False,
    ) -> None:
        self._split = Split(benchmark, kind, add_env_onehot)
        self._wrap = WrapMetaWorld(self._split.one_hot_names, wrapper)

    @property
    def n_tasks(self) -> int:
        return self._split.n_goals

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[EnvUpdate]:
        """The tasks are grouped by env, so that workers can reuse their envs between batches."""
        env_types = self._split.env_types
        share, left_over = divmod(n_tasks, len(env_types))
        if left_over:
            advice = (
                f"Every env gets equally many tasks, so ask for a multiple of {len(env_types)}."
            )
            refuse(self, "n_tasks", n_tasks, advice)
        choose = self._split.draw if with_replacement else self._split.deal
        return [
            SetTaskUpdate(env_type, choose(name), self._wrap)
            for name, env_type in env_types.items()
            for _ in range(share)
        ]


def _draw_evenly(count: int, n_choices: int) -> list[int]:
    """Draw `count` indices below `n_choices`. None repeats until all have been drawn."""
    if count > 0 and not n_choices:
        raise ConfigError("The task sampler has no tasks to draw from: give it at least one env.")
    places: list[int] = []
    while len(places) < count:
        places += np.random.permutation(n_choices)[: count - len(places)].tolist()
    return places
