"""What `MetaWorldTaskSampler` and `MetaWorldSetTaskEnv` share."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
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

    @property
    def env_name(self) -> str: ...


class Benchmark(Protocol):
    """One of Meta-World's benchmarks, such as `metaworld.ML10()`."""

    @property
    def train_classes(self) -> Mapping[str, type]: ...

    @property
    def test_classes(self) -> Mapping[str, type]: ...

    @property
    def train_tasks(self) -> Sequence[Goal]: ...

    @property
    def test_tasks(self) -> Sequence[Goal]: ...


#: The user's `wrapper(env, task)`. The classes of both arguments are the user's choice.
WrapEnv: TypeAlias = Callable[[Any, Any], Environment]


class Split:
    """The training tasks or the test tasks of a benchmark.

    Attributes:
        env_types: The class of each env, by its name, in the benchmark's order.
        goals: The goals of each env, by its name.
        one_hot_names: The env that each position of the one-hot id stands for. It is empty if
            observations have no such id.
    """

    def __init__(self, benchmark: Benchmark, kind: str | None, add_env_onehot: bool) -> None:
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
        """A random goal of the env. No goal repeats until all of them have been dealt."""
        goals, undealt = self.goals[env_name], self._undealt[env_name]
        if not undealt:
            undealt += np.random.permutation(len(goals)).tolist()
        return goals[undealt.pop()]

    def draw(self, env_name: str) -> Goal:
        """A random goal of the env, drawn with replacement."""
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
    """Declares the observations unbounded, so that all tasks have one space.

    Meta-World's own bounds differ between its envs, and fix the goal at 0 even where it is shown.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        shape = env.observation_space.shape
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float64)

    def set_task(self, task: Goal) -> None:
        self.env.get_wrapper_attr("set_task")(task)

    def __reduce__(self) -> tuple[Callable[..., "_Unbounded"], tuple[object]]:
        """Pickle a MuJoCo env as just its class, since its meshes would add 40 MB to each pickle.

        The `GymEnv` around this wrapper then restores the simulator's state.
        """
        if find_simulator(self.env) is None:
            return _Unbounded, (self.env,)
        return _remade, (type(self.env),)


def _remade(env_type: type) -> _Unbounded:
    """Stored pickles call this by its full name, so it must stay here."""
    return _Unbounded(env_type())
