"""Several envs as the tasks of one."""

import collections
import numbers
from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, Any, ClassVar, TypeAlias

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, Configurable, EnvSpec, State, configurable
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.env_spec import check_same_env
from garage_lite.core.protocols import Action, EnvSource, Info, Observation
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, check
from garage_lite.envs import chain
from garage_lite.envs.gym_env import GymEnv, as_gym_env
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.scores import TASK_NAME
from garage_lite.envs.state import is_episode_needed
from garage_lite.envs.tasks.extra_input import ExtraInput
from garage_lite.envs.tasks.task_ids import TASK_ID
from garage_lite.spaces import Box


def _check_order(value: object) -> object:
    if value not in ("random", "in_turn"):
        raise ValueError("'random' or 'in_turn'")
    return value


TaskOrder: TypeAlias = Annotated[str, _check_order]


@configurable
class MultiTaskEnv(Configurable, gymnasium.Env[Observation, Action]):
    """Several envs as one env, in which task `i` is the env at position `i`.

    Each episode takes a task as `task_order` says, until `set_task` fixes one. `info["task_id"]`
    tells which task is running.

    Args:
        envs: Functions that make envs, ids or envs, all with the same spaces.
        one_hot: Add the task's id to the observation.
        max_episode_length: By default the longest of the envs' own limits, which still apply.
        task_order: "random" or "in_turn". With "in_turn", env i of a sampler's n envs takes the
            tasks i, i + n, i + 2n and so on, wrapping around at the end of the list.
        task_names: For the log and `info["task_name"]`. By default an env's id or the name of its
            function, or else its number.
    """

    envs: Sequence[EnvSource] = field(kw_only=False)
    one_hot: bool = False
    max_episode_length: Count | None = None
    task_order: TaskOrder = "random"
    task_names: Sequence[str] | None = None

    state_fields: ClassVar[tuple[str, ...]] = (
        "np_random",
        "_running",
        "_fixed",
        "_elapsed",
        "_turn",
        "_stride",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.envs, list | tuple) and self.envs):
            raise ConfigError(f"MultiTaskEnv takes a list of at least one env, not {self.envs!r}.")
        self._names = _checked_names(self.task_names, self.envs)
        self.envs = [as_gym_env(env) if chain.is_env(env) else env for env in self.envs]
        self._made: dict[int, GymEnv] = {}
        spec = self._env(0).spec
        if not is_rebuilding():  # A sampler's many copies make each env only when they need it.
            specs = [self._env(task).spec for task in range(len(self.envs))]
            for task, other in enumerate(specs):
                self._check_spaces(task, other, spec)
            if all(limits := [other.max_episode_length or 0 for other in specs]):
                self.max_episode_length = self.max_episode_length or max(limits)
        self._steps_per_episode = self.max_episode_length
        self.metadata = getattr(self._env(0), "metadata", self.metadata)
        self.observation_space, self.action_space = spec.observation_space, spec.action_space
        if self.one_hot:
            self._ids = np.eye(len(self.envs), dtype=np.float32)
            self._input = ExtraInput(spec.observation_space, TASK_ID, Box(0, 1, (len(self.envs),)))
            self.observation_space = self._input.space
        self._running = self._elapsed = 0
        self._fixed: int | None = None
        self._turn, self._stride = 0, 1

    @property
    def names(self) -> list[str]:
        """Each task's name, whether it was given or not."""
        return list(self._names)

    def sample_tasks(self, n_tasks: int) -> list[int]:
        return list(self.np_random.integers(len(self.envs), size=n_tasks).tolist())

    def set_task(self, task: int | str | None) -> None:
        """Fix the task, by number or name, from the next reset on. None goes back to the order."""
        if isinstance(task, str) and task in self._names:
            task = self._names.index(task)
        is_known = isinstance(task, numbers.Integral) and 0 <= task < len(self.envs)
        if task is not None and not is_known:
            raise ConfigError(
                f"A task is a number from 0 to {len(self.envs) - 1}, or a name such as "
                f"{self._names[0]!r}, not {task!r}."
            )
        self._fixed = None if task is None else int(task)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._running = self._next_task() if self._fixed is None else self._fixed
        self._elapsed = 0
        env = self._env(self._running)
        observation, info = env.reset(seed=self._episode_seed(), options=options)
        return self._observe(observation), self._with_task(info)

    def step(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = self._env(self._running).step_values(action)
        self._elapsed += 1
        timeout = timeout or (self._elapsed == self.max_episode_length and not terminal)
        return self._observe(observation), reward, terminal, timeout, self._with_task(info)

    def render(self) -> Any:
        return self._env(self._running).render()

    def close(self) -> None:
        for env in self._made.values():
            env.close()

    def get_state(self) -> State:
        made = self._made if is_episode_needed() else {}
        envs = {str(task): env._get_recorded_state() for task, env in made.items()}
        return {**super().get_state(), "envs": envs}

    def set_state(self, state: State) -> None:
        super().set_state({"turn": 0, "stride": 1, **state})  # Older states lack these two.
        for task, env_state in state["envs"].items():
            self._env(int(task))._set_recorded_state(env_state)

    def _check_spaces(self, task: int, spec: EnvSpec, first: EnvSpec) -> None:
        check_same_env(f"Task {task}", spec, first)

    def _next_task(self) -> int:
        if check("task_order", self.task_order, TaskOrder) == "random":  # Users may assign it.
            return self.sample_tasks(1)[0]
        task = self._turn % len(self.envs)
        self._turn = task + self._stride
        return task

    def _episode_seed(self) -> int | None:
        return draw_seed(self.np_random)

    def _with_task(self, info: Info) -> Info:
        return {**info, TASK_ID: self._running, TASK_NAME: self._names[self._running]}

    def _env(self, task: int) -> GymEnv:
        if task not in self._made:
            self._made[task] = as_gym_env(self.envs[task])
        return self._made[task]

    def _observe(self, observation: Observation) -> Observation:
        if not self.one_hot:
            return observation
        return self._input.join(observation, self._ids[self._running])


def find_tasks(env: object) -> MultiTaskEnv | None:
    """The `MultiTaskEnv` beneath an env's wrappers, if there is one."""
    base = chain.base_env(env) if chain.is_env(env) else None
    return base if isinstance(base, MultiTaskEnv) else None


def deal_tasks(env: object, index: int, n_envs: int) -> None:
    """Tell an env its position among a sampler's envs, which decides its turns at the tasks."""
    if (tasks := find_tasks(env)) is not None:
        tasks._turn, tasks._stride = index, n_envs


def take_tasks_in_turn(env: object) -> int:
    """Make an env take its tasks in turn, and return how many tasks it will go through."""
    if (tasks := find_tasks(env)) is None or tasks._fixed is not None:
        return 1
    tasks.task_order = "in_turn"
    return len(tasks.envs)


def default_task_names(envs: Sequence[EnvSource]) -> list[str]:
    """Each env's id or function name. The task's number stands in, or tells repeats apart."""
    names = [_name_of(env) for env in envs]
    counts = collections.Counter(names)
    for task, name in enumerate(names):
        if not name:
            names[task] = str(task)
        elif counts[name] > 1:
            names[task] = f"{name}-{task}"
    return names


def _name_of(env: object) -> str:
    source = env.env_or_id if isinstance(env, GymEnv) else env
    if isinstance(source, str):
        return source.rpartition(":")[2]
    name = "" if chain.is_env(source) else getattr(source, "__name__", "")
    return name if name.isidentifier() else ""


def _checked_names(names: Sequence[str] | None, envs: Sequence[EnvSource]) -> list[str]:
    if names is None:
        return default_task_names(envs)
    are_texts = not isinstance(names, str) and all(isinstance(name, str) for name in names)
    if not (are_texts and len(names) == len(set(names)) == len(envs)):
        raise ConfigError(
            f"task_names must be {len(envs)} different texts, one for each env, not {names!r}."
        )
    return list(names)
