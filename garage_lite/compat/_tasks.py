"""garage's tasks, which are `EnvUpdate`s, as tasks of the core's meta-learning."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

from garage_lite.compat._environment import Environment
from garage_lite.compat._facade import core_of
from garage_lite.compat.sampler._translation import limited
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
from garage_lite.envs import GymEnv, TaskDistribution, chain, copy_env
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.sampler import MAMLSampler

#: What garage's workers take: an update, an env to go on with, or None to change nothing.
Task: TypeAlias = EnvUpdate | Environment | None


def sampler_of_tasks(
    sampler: Sampler, tasks: TaskDistribution, meta_batch_size: int, **settings: Any
) -> MAMLSampler:
    """The core's sampler for many tasks, with the seed and the kind of workers of garage's."""
    if isinstance(sampler, MultiprocessingSampler) and meta_batch_size > 1:
        n_workers = min(sampler.n_workers, meta_batch_size)
        settings |= {"sampler": sampler._core_class(), "n_workers": n_workers}
    seed = sampler._factory._seed
    return MAMLSampler(tasks, meta_batch_size=meta_batch_size, seed=seed, **settings)


def task_distribution(
    envs: Task | Sequence[Task],
    to_core: Callable[[Any], Any] = core_of,
    *,
    max_episode_length: float | None = None,
    action_space: Any = None,
) -> TaskDistribution:
    """What a `MAMLSampler` is made from, so that it takes any task sampler's updates as tasks.

    The algorithm keeps its task sampler, and passes `task_sampler.sample(n)` to the sampler.

    Args:
        envs: A sampler's `envs`. As in garage, a `SetTaskUpdate` for an env of the same class
            keeps its wrappers.
        to_core: Gives what the core is to step, for each env that an update gives.
        action_space: Declared in place of the envs' own.
    """
    start = envs[0] if isinstance(envs, Sequence) else envs
    env = UpdatedEnv(start, to_core, max_episode_length, action_space)
    return TaskDistribution(env, train_tasks=[None], test_tasks=[], validation_tasks=[])


class UpdatedEnv(Stateful):
    """An env of the core whose `set_task` takes an update, which may replace the env inside.

    A copy makes no env until it knows its task, since making one can take a second.
    """

    def __init__(
        self, start: Task, to_core: Callable[[Any], Any], limit: float | None, action_space: Any
    ) -> None:
        self._start, self._to_core, self._limit = start, to_core, limit
        self._forget_env()
        spec = limited(to_core(updated_env(None, start)), limit).spec
        self.observation_space = spec.observation_space
        self.action_space = spec.action_space if action_space is None else action_space
        self.spec = EnvSpec(self.observation_space, self.action_space, spec.max_episode_length)

    def sample_tasks(self, n_tasks: int) -> list[Task]:
        """It knows of no task but the one that it has."""
        return [None] * n_tasks

    def set_task(self, task: Task) -> None:
        if task is None:
            return
        update = task if isinstance(task, EnvUpdate) else ExistingEnvUpdate(task)
        if self._present is None and self._would_keep_start(update):
            self._make_start()
        env = update(self._present)
        if env is not self._present:
            self._take(env, made_by=update)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if self._present is None:
            self._make_start()
        return self._stepped.reset(seed=seed, options=options)

    def step(self, action: Any) -> StepValues:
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
            if (made_by := pickling.load(state["made_by"])) is None:
                self._make_start()
            else:
                self._take(made_by(), made_by)
        self._stepped.set_state(state["env"])

    def __getstate__(self) -> dict[str, Any]:
        """Without the env inside, which the core carries over by `get_state`."""
        own = {name: value for name, value in vars(self).items() if name != "_stepped"}
        return {**own, "_present": None, "_made_by": None}

    def __deepcopy__(self, _: dict[int, Any]) -> Self:
        """Copies share `start`, which is never stepped."""
        return copy.copy(self)

    def _would_keep_start(self, update: EnvUpdate) -> bool:
        """False where it is plain that the update would throw that env away."""
        start = self._start
        if isinstance(update, SetTaskUpdate) and isinstance(start, SetTaskUpdate):
            return start.env_type is update.env_type
        if isinstance(update, SetTaskUpdate) and not isinstance(start, EnvUpdate):
            return update.env_type in map(type, chain.layers(start))
        return not isinstance(update, NewEnvUpdate | ExistingEnvUpdate)

    def _make_start(self) -> None:
        self._take(updated_env(None, copy_env(self._start)))

    def _take(self, env: Any, made_by: EnvUpdate | None = None) -> None:
        self._present, self._made_by = env, made_by
        self._stepped: GymEnv = limited(self._to_core(env), self._limit)

    def _forget_env(self) -> None:
        self._present = self._made_by = None
        vars(self).pop("_stepped", None)
