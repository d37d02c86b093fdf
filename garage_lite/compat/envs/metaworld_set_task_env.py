"""One env that can take any task of a Meta-World benchmark."""

from typing import Any, TypedDict

from garage_lite import spaces
from garage_lite.compat._environment import Environment, EnvSpec, EnvStep
from garage_lite.compat._facade import core_of
from garage_lite.compat._metaworld import Benchmark, Goal, Split, WrapEnv, WrapMetaWorld
from garage_lite.core import ConfigError, EnvError, State, pickling
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.envs import GymEnv, as_gym_env


class _Task(TypedDict):
    """All that is needed to make a task's env. It omits the benchmark, which is slow to copy."""

    kind: str | None
    inner: Goal
    env_type: type
    one_hot_names: tuple[str, ...]


class MetaWorldSetTaskEnv(Environment):
    """Gives a benchmark `sample_tasks` and `set_task`, so that a `SetTaskSampler` can draw from it.

    Made without arguments, it cannot sample tasks, but can be set to a task of any other instance.

    Args:
        benchmark: Such as `metaworld.ML10()`.
        kind: "train" or "test".
        wrapper: `wrapper(env, task)` wraps each of the benchmark's envs.
        add_env_onehot: Whether observations end in a one-hot of the env, for multi-task learning.
    """

    def __init__(
        self,
        benchmark: Benchmark | None = None,
        kind: str | None = None,
        wrapper: WrapEnv | None = None,
        add_env_onehot: bool = False,
    ) -> None:
        if benchmark is None and (kind or wrapper or add_env_onehot):
            raise ConfigError("kind, wrapper and add_env_onehot need a benchmark: pass that too.")
        self._kind = kind
        self._wrapper = wrapper
        self._split = None if benchmark is None else Split(benchmark, kind, add_env_onehot)
        self._n_sampled = 0
        self._running_name: str | None = None
        #: The envs made so far, by name, each with the task that it was made for.
        self._made: dict[str, tuple[Any, _Task]] = {}
        if self._split is not None:
            first, *_ = self._split.goals.values()
            self.set_task(self._task_for(first[0]))

    @property
    def num_tasks(self) -> int:
        return self._own_split.n_goals

    def sample_tasks(self, n_tasks: int) -> list[_Task]:
        """The envs take turns, and each goes through all of its goals before it repeats one."""
        names, start = list(self._own_split.env_types), self._n_sampled
        self._n_sampled += n_tasks
        turns = (names[turn % len(names)] for turn in range(start, self._n_sampled))
        return [self._task_for(self._own_split.deal(name)) for name in turns]

    def set_task(self, task: _Task) -> None:
        """Switch to the task, and start an episode of it."""
        if self._kind not in (None, task["kind"]):
            raise ConfigError(
                f"This env is for {self._kind} tasks, and was given a {task['kind']} task. Make "
                "another with that kind."
            )
        self._running_name = name = task["inner"].env_name
        if name not in self._made:
            # Each simulator takes 25 MB, so keep the others only if a wrapper may hold statistics.
            if self._wrapper is None:
                self._drop_envs()
            self._make(task)
        self._running.set_task(task["inner"])
        self._running.reset()

    @property
    def action_space(self) -> spaces.Space:
        return self._running.action_space

    @property
    def observation_space(self) -> spaces.Space:
        return self._running.observation_space

    @property
    def spec(self) -> EnvSpec:
        return self._running.spec

    @property
    def render_modes(self) -> list[str]:
        return self._running.render_modes

    def reset(self) -> tuple[Observation, Info]:
        return self._running.reset()

    def step(self, action: Action) -> EnvStep:
        return self._running.step(action)

    def render(self, mode: str) -> Any:
        return self._running.render(mode)

    def visualize(self) -> None:
        self._running.visualize()

    def close(self) -> None:
        for env, _ in self._made.values():
            env.close()

    def get_state(self) -> State:
        """For snapshots. It leaves out the simulators' models, which are large and made anew."""
        envs = {name: _core_adapter(env).get_state() for name, (env, _) in self._made.items()}
        tasks = [task for _, task in self._made.values()]
        own = self._split, self._n_sampled, self._running_name, tasks
        return {"own": pickling.dump(own), "envs": envs}

    def set_state(self, state: State) -> None:
        self._split, self._n_sampled, self._running_name, tasks = pickling.load(state["own"])
        if self._made.keys() != state["envs"].keys():
            self._drop_envs()
            for task in tasks:
                self._make(task)
        for name, (env, _) in self._made.items():
            _core_adapter(env).set_state(state["envs"][name])

    def __getstate__(self) -> dict[str, object]:
        return {"kind": self._kind, "wrapper": self._wrapper, "state": self.get_state()}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._kind = stored["kind"]
        self._wrapper = stored["wrapper"]
        self._made = {}
        self.set_state(stored["state"])

    @property
    def _own_split(self) -> Split:
        if self._split is None:
            raise ConfigError("This env has no tasks of its own: make it with a benchmark.")
        return self._split

    @property
    def _running(self) -> Any:
        if self._running_name is None:
            raise EnvError("This env has no task yet: call set_task, or make it with a benchmark.")
        return self._made[self._running_name][0]

    def _task_for(self, goal: Goal) -> _Task:
        split = self._own_split
        env_type = split.env_types[goal.env_name]
        return _Task(
            kind=self._kind, inner=goal, env_type=env_type, one_hot_names=split.one_hot_names
        )

    def _make(self, task: _Task) -> None:
        goal, bare = task["inner"], task["env_type"]()
        bare.set_task(goal)
        wrap = WrapMetaWorld(task["one_hot_names"], self._wrapper)
        self._made[goal.env_name] = wrap(bare, goal), task

    def _drop_envs(self) -> None:
        self.close()
        self._made = {}


def _core_adapter(env: Environment) -> GymEnv:
    """The core's adapter, whose state covers the env and all of its wrappers."""
    return as_gym_env(core_of(env))
