"""Lets the core's meta-learning sampler take garage's tasks, which are `EnvUpdate`s."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

from garage_lite import spaces
from garage_lite.compat.sampler._translation import as_core_env
from garage_lite.compat.sampler.env_update import (
    EnvUpdate,
    ExistingEnvUpdate,
    NewEnvUpdate,
    SetTaskUpdate,
    updated_env,
)
from garage_lite.compat.sampler.multiprocessing_sampler import MultiprocessingSampler
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.core import EnvSpec, State, Stateful, pickling, seeding
from garage_lite.core.protocols import Action, Env, Observation
from garage_lite.envs import GymEnv, TaskDistribution, chain, copy_env
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.sampler import MAMLSampler

if TYPE_CHECKING:
    from garage_lite.compat.trainer import Trainer

#: What garage's workers take: an update, an env to go on with, or None to change nothing.
Task: TypeAlias = EnvUpdate | Env | None


def sampler_of_tasks(
    sampler: Sampler, tasks: TaskDistribution, meta_batch_size: int, **settings: Any
) -> MAMLSampler:
    """A `MAMLSampler` with the same seed and kind of worker processes as `sampler`."""
    if isinstance(sampler, MultiprocessingSampler) and meta_batch_size > 1:
        n_workers = min(sampler.n_workers, meta_batch_size)
        settings |= {"sampler": sampler._core_class(), "n_workers": n_workers}
    seed = sampler._factory._seed
    return MAMLSampler(tasks, meta_batch_size=meta_batch_size, seed=seed, **settings)


def task_sampler_of(trainer: "Trainer") -> MAMLSampler:
    """The run's sampler, for an algorithm whose `sampler_for_run` made a `MAMLSampler`."""
    return cast(MAMLSampler, trainer.runner.sampler)


def task_distribution(
    envs: Task | Sequence[Task],
    *,
    max_episode_length: float | None = None,
    action_space: spaces.Space | None = None,
) -> TaskDistribution:
    """A distribution with which a `MAMLSampler` takes any `EnvUpdate` as a task.

    It lists no tasks itself. The algorithm draws them from its own task sampler, and passes them
    to the `MAMLSampler` with each request.

    Args:
        envs: A sampler's `envs`, of which the first is the starting env. As in garage, a
            `SetTaskUpdate` for an env of the same class keeps that env's wrappers.
        action_space: The action space to declare, in place of the envs' own.
    """
    start = envs[0] if isinstance(envs, Sequence) else envs
    env = UpdatedEnv(start, max_episode_length, action_space)
    return TaskDistribution(env, train_tasks=[None], test_tasks=[], validation_tasks=[])


class UpdatedEnv(Stateful):
    """An env for the core, whose `set_task` takes an `EnvUpdate` that may replace the env inside.

    A copy makes its inner env only once it knows its task, since making one can take a second.
    """

    def __init__(self, start: Task, limit: float | None, action_space: spaces.Space | None) -> None:
        self._start = start
        self._limit = limit
        self._forget_env()
        spec = as_core_env(updated_env(None, start), limit).spec
        self.observation_space = spec.observation_space
        self.action_space = spec.action_space if action_space is None else action_space
        self.spec = EnvSpec(self.observation_space, self.action_space, spec.max_episode_length)

    def sample_tasks(self, n_tasks: int) -> list[Task]:
        """It has no tasks to draw, so each is None, which keeps the present task."""
        return [None] * n_tasks

    def set_task(self, task: Task) -> None:
        if task is None:
            return
        update = task if isinstance(task, EnvUpdate) else ExistingEnvUpdate(task)
        if self._present is None and self._would_keep_start(update):
            self._make_start()
        env = update(self._present)
        if env is not self._present:
            self._use_env(env, made_by=update)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        if self._present is None:
            self._make_start()
        return self._stepped.reset(seed=seed, options=options)

    def step(self, action: Action) -> StepValues:
        return self._stepped.step_values(action)

    def close(self) -> None:
        if self._present is not None:
            self._present.close()
        self._forget_env()

    def get_state(self) -> State:
        if self._present is None:
            return {"made_by": None, "env": None}
        return {"made_by": pickling.dump(self._made_by), "env": self._stepped.get_state()}

    def set_state(self, state: State) -> None:
        self.close()
        if state["env"] is None:
            return
        with seeding.isolated():
            made_by = pickling.load(state["made_by"])
            if made_by is None:
                self._make_start()
            else:
                self._use_env(made_by(), made_by)
        self._stepped.set_state(state["env"])

    def __getstate__(self) -> dict[str, object]:
        """Leave out the inner env, which the core saves and restores through `get_state`."""
        own = {name: value for name, value in vars(self).items() if name != "_stepped"}
        return {**own, "_present": None, "_made_by": None}

    def __deepcopy__(self, _: dict[int, object]) -> Self:
        """Copies can share the starting env, because only copies of that are ever stepped."""
        return copy.copy(self)

    def _would_keep_start(self, update: EnvUpdate) -> bool:
        """Whether the update may reuse the starting env. If not, that env need not be made."""
        start = self._start
        if isinstance(update, SetTaskUpdate) and isinstance(start, SetTaskUpdate):
            return start.env_type is update.env_type
        if isinstance(update, SetTaskUpdate) and not isinstance(start, EnvUpdate):
            return update.env_type in map(type, chain.layers(start))
        return not isinstance(update, NewEnvUpdate | ExistingEnvUpdate)

    def _make_start(self) -> None:
        self._use_env(updated_env(None, copy_env(self._start)))

    def _use_env(self, env: Any, made_by: EnvUpdate | None = None) -> None:
        """`_present` is the env as updates see it, and `_stepped` is the core's adapter for it."""
        self._present = env
        self._made_by = made_by
        self._stepped: GymEnv = as_core_env(env, self._limit)

    def _forget_env(self) -> None:
        self._present = self._made_by = None
        vars(self).pop("_stepped", None)
