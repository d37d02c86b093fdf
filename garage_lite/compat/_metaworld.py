"""What the two ways of drawing Meta-World's tasks share: a benchmark's split, and its envs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import gymnasium
import numpy as np

from garage_lite.compat._environment import Environment
from garage_lite.compat.envs.gym_env import GymEnv
from garage_lite.compat.envs.task_name_wrapper import TaskNameWrapper
from garage_lite.compat.envs.task_onehot_wrapper import TaskOnehotWrapper
from garage_lite.core import ConfigError
from garage_lite.envs.simulators import find_simulator


class Goal(Protocol):
    """Meta-World's `Task`: where the objects and the goal are, in one of its envs."""

    env_name: str


#: The user's `wrapper(env, task)`.
WrapEnv: TypeAlias = Callable[[Any, Any], Environment]


class Split:
    """The training side or the test side of a benchmark.

    Attributes:
        env_types: By name, in the benchmark's order.
        goals: Those of each env.
        one_hot_names: The envs that a one-hot tells apart, or none if it is not shown.
    """

    def __init__(self, benchmark: Any, kind: str | None, add_env_onehot: bool) -> None:
        if kind not in ("train", "test"):
            raise ConfigError(f"kind must be 'train' or 'test', not {kind!r}.")
        if add_env_onehot and (kind == "test" or type(benchmark).__name__.startswith("ML")):
            raise ConfigError(
                "add_env_onehot would tell a meta-learner the task that it is to infer. Leave it "
                "out, or use the 'train' side of a multi-task benchmark such as MT10."
            )
        is_train = kind == "train"
        self.env_types = dict(benchmark.train_classes if is_train else benchmark.test_classes)
        if not self.env_types:
            raise ConfigError(f"{type(benchmark).__name__} has no {kind} tasks: use kind='train'.")
        self.goals: dict[str, list[Goal]] = {name: [] for name in self.env_types}
        for goal in benchmark.train_tasks if is_train else benchmark.test_tasks:
            self.goals[goal.env_name].append(goal)
        self.one_hot_names = tuple(self.env_types) if add_env_onehot else ()
        self._undealt: dict[str, list[int]] = {name: [] for name in self.env_types}

    @property
    def n_goals(self) -> int:
        return sum(map(len, self.goals.values()))

    def deal(self, env_name: str) -> Goal:
        """A random goal of the env. None comes twice before each has come once."""
        goals, undealt = self.goals[env_name], self._undealt[env_name]
        if not undealt:
            undealt += np.random.permutation(len(goals)).tolist()
        return goals[undealt.pop()]

    def draw(self, env_name: str) -> Goal:
        """A random goal of the env, whatever came before."""
        goals = self.goals[env_name]
        return goals[np.random.randint(len(goals))]


@dataclasses.dataclass(frozen=True)
class WrapMetaWorld:
    """Turns one of Meta-World's own envs into an `Environment` that names its task."""

    one_hot_names: Sequence[str]
    wrapper: WrapEnv | None

    def __call__(self, bare: Any, goal: Goal) -> Environment:
        names = self.one_hot_names
        env: Environment = GymEnv(_Unbounded(bare), max_episode_length=bare.max_path_length)
        env = TaskNameWrapper(env, task_name=goal.env_name)
        if names:
            env = TaskOnehotWrapper(env, names.index(goal.env_name), len(names))
        return env if self.wrapper is None else self.wrapper(env, goal)


class _Unbounded(gymnasium.Wrapper):
    """Meta-World's bounds differ between its envs, and put the goal at 0 even where it is shown."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        shape = env.observation_space.shape
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float64)

    def set_task(self, task: Goal) -> None:
        self.env.get_wrapper_attr("set_task")(task)

    def __reduce__(self) -> tuple[Any, ...]:
        """A simulator is made anew, since its meshes would add 40 MB to each pickle.

        The `GymEnv` around this wrapper then gives the copy the simulator's state.
        """
        if find_simulator(self.env) is None:
            return _Unbounded, (self.env,)
        return _remade, (type(self.env),)


def _remade(env_type: type) -> _Unbounded:
    """Stored pickles call this by its full name, so it must stay here."""
    return _Unbounded(env_type())
