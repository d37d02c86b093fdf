"""Meta-World's benchmarks as single envs, whose goals follow from a seed in any process."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from typing import Any, Literal, TypeAlias

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, Configurable, State, configurable, seeding
from garage_lite.core.errors import import_extra, unknown_name
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.settings import Count, ImageSide, Natural
from garage_lite.envs.families.metaworld import split_names
from garage_lite.envs.gym_env import GymEnv
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.state import is_episode_needed
from garage_lite.envs.tasks.multi_task import MultiTaskEnv

#: Such as {"env_name": "reach-v3", "split": "test", "goal": 7}.
Task: TypeAlias = dict[str, str | int]

_SPLITS = ("train", "test")
_USUAL_LENGTH = 500
_OBSERVATION_SIZE, _ACTION_SIZE = 39, 4
_ENV_ARGUMENTS = (
    "reward_function_version",
    "render_mode",
    "camera_name",
    "camera_id",
    "width",
    "height",
)


def make_benchmark(name: str, **arguments: Any) -> gymnasium.Env:
    """The env of a benchmark such as "MT10". It takes the other arguments of `Benchmark`."""
    known = [each.name for each in dataclasses.fields(Benchmark) if each.name != "name"]
    for key in arguments.keys() - known:
        raise ConfigError(unknown_name(f"argument of Meta-World/{name}", key, known))
    benchmark = Benchmark(name, **arguments)
    if name.startswith("ML"):
        return MetaLearningBenchmark(benchmark)
    names = list(benchmark.goals("train"))
    makers = [functools.partial(benchmark.make, env_name) for env_name in names]
    if name == "MT1":
        return makers[0]()
    one_hot = benchmark.use_one_hot is not False
    return MultiTaskEnv(
        makers, one_hot=one_hot, max_episode_length=benchmark.episode_length, task_names=names
    )


@configurable
class Benchmark(Configurable):
    """A benchmark with its arguments, which are named as in Meta-World.

    Attributes:
        env_name: The one task of MT1 or ML1, such as "reach-v3".
        env_names: The tasks of MTn, as a list or joined by commas. Their goals are as in MT1.
        seed: The seed of the goals, which are those of `metaworld.MT10(seed=seed)` and so on.
        num_goals: How many goals there are for each task, and in ML1 for each split.
        use_one_hot: Whether MT10, MT25, MT50 and MTn show the task's id, as they do by default.
    """

    name: str = field(kw_only=False)
    env_name: str | None = None
    env_names: Sequence[str] | None = None
    seed: Natural = 0
    num_goals: Count = 50
    use_one_hot: bool | None = None
    terminate_on_success: bool = False
    max_episode_steps: Count | None = None
    reward_function_version: Literal["v1", "v2"] = "v2"
    render_mode: str | None = None
    camera_name: str | None = None
    camera_id: int | None = None
    width: ImageSide = 480
    height: ImageSide = 480

    def __post_init__(self) -> None:
        super().__post_init__()
        known = import_extra("metaworld", "metaworld").ALL_V3_ENVIRONMENTS
        has_one_task = self.name in ("MT1", "ML1")
        if has_one_task and self.env_name is None:
            raise ConfigError(
                f"Meta-World/{self.name} needs a task: give it one such as "
                "env_kwargs={'env_name': 'reach-v3'}."
            )
        if has_one_task and self.env_name not in known:
            raise ConfigError(unknown_name("Meta-World task", self.env_name, known))
        if self.name == "MTn":
            self._check_env_names(known)
        elif self.env_names is not None:
            raise ConfigError(f"{self.name} takes no env_names: use Meta-World/MTn.")
        if not has_one_task and self.env_name is not None:
            raise ConfigError(f"{self.name} has fixed tasks: leave env_name out, or use MT1.")
        if self.use_one_hot and (has_one_task or self.name.startswith("ML")):
            raise ConfigError(f"{self.name} shows no task id: leave use_one_hot out.")

    @property
    def episode_length(self) -> int:
        return self.max_episode_steps or _USUAL_LENGTH

    def goals(self, split: str) -> dict[str, list[Any]]:
        """Meta-World's `Task` objects, by the name of their env."""
        if self.env_names is not None:
            each = (_draw_goals("MT1", name, self.seed, self.num_goals) for name in self.env_names)
            return {name: goals for drawn in each for name, goals in drawn[split].items()}
        return _draw_goals(self.name, self.env_name, self.seed, self.num_goals)[split]

    def make(self, env_name: str) -> gymnasium.Env:
        """One of its envs. Each episode takes one of the env's goals at random."""
        metaworld = import_extra("metaworld", "metaworld")
        arguments = {name: getattr(self, name) for name in _ENV_ARGUMENTS}
        env = metaworld.ALL_V3_ENVIRONMENTS[env_name](**arguments)
        env.max_path_length = self.episode_length
        env = gymnasium.wrappers.TimeLimit(env, self.episode_length)
        if self.terminate_on_success:
            env = metaworld.wrappers.AutoTerminateOnSuccessWrapper(env)
        return ChooseGoal(env, {split: self.goals(split).get(env_name, []) for split in _SPLITS})

    def _check_env_names(self, known: Collection[str]) -> None:
        names = self.env_names = split_names(self.env_names or ())
        is_list = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if not (names and is_list and len(set(names)) == len(names)) or self.env_name:
            raise ConfigError(
                "Meta-World/MTn needs a list of different tasks, and no env_name: give it one such "
                "as env_kwargs={'env_names': ['reach-v3', 'push-v3']}."
            )
        for name in names:
            if name not in known:
                raise ConfigError(unknown_name("Meta-World task", name, known))


class ChooseGoal(gymnasium.Wrapper):
    """Sets a goal at each reset, by default a random training goal.

    `options["split"]` and `options["goal"]` choose a particular one. This wrapper also obeys the
    seed of a reset, which Meta-World's envs ignore.
    """

    def __init__(self, env: gymnasium.Env, goals: Mapping[str, Sequence[Any]]) -> None:
        super().__init__(env)
        self.goals = goals
        self.observation_space = _observation_space()

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        base: Any = self.unwrapped
        if seed is not None:
            base.seed(seed)
        options = options or {}
        goals = self.goals[options.get("split", "train")]
        base.set_task(goals[options.get("goal", self.np_random.integers(len(goals)))])
        return self.env.reset()


@configurable
class MetaLearningBenchmark(Configurable, gymnasium.Env[Observation, Action]):
    """ML1, ML10, ML25 or ML45. Episodes take random training tasks until `set_task` fixes one.

    Only the running task's simulator is kept, since each takes some 25 MB.
    """

    benchmark: Benchmark = field(kw_only=False)

    state_fields = ("np_random",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.observation_space = _observation_space()
        self.action_space = gymnasium.spaces.Box(-1, 1, (_ACTION_SIZE,))
        self.metadata = import_extra("metaworld", "metaworld").SawyerXYZEnv.metadata
        self.render_mode = self.benchmark.render_mode
        self._steps_per_episode = self.benchmark.episode_length
        self._fixed: Task | None = None
        self._made: dict[str, GymEnv] = {}

    def split_tasks(self) -> tuple[list[Task], list[Task]]:
        """Meta-World's training and test tasks. Each list goes through its envs in turn."""
        return self._tasks("train"), self._tasks("test")

    def sample_tasks(self, n_tasks: int) -> list[Task]:
        """Draw random training tasks."""
        tasks = self._tasks("train")
        return [tasks[i] for i in self.np_random.integers(len(tasks), size=n_tasks)]

    def set_task(self, task: Task | None) -> None:
        """Fix the task from the next reset on. None makes it random again."""
        if task is not None and not self._is_task(task):
            raise ConfigError(
                f"{task!r} is no task of {self.benchmark.name}. Take one from split_tasks(), "
                f"such as {self._tasks('test')[0]}."
            )
        self._fixed = None if task is None else {**task, "goal": int(task["goal"])}

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        task = self._fixed or self.sample_tasks(1)[0]
        env = self._switch_to(str(task["env_name"]))
        return env.reset(seed=seeding.draw_seed(self.np_random), options=task)

    def step(self, action: Action) -> StepValues:
        (env,) = self._made.values()
        return env.step_values(action)

    def render(self) -> Any:
        (env,) = self._made.values()
        return env.render()

    def close(self) -> None:
        while self._made:
            self._made.popitem()[1].close()

    def get_state(self) -> State:
        made = self._made if is_episode_needed() else {}
        envs = {name: env.get_state() for name, env in made.items()}
        return {**super().get_state(), "fixed": self._fixed, "envs": envs}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self.set_task(state["fixed"])
        if not state["envs"]:
            self.close()
        for name, env_state in state["envs"].items():
            self._switch_to(name).set_state(env_state)

    def _tasks(self, split: str) -> list[Task]:
        return [
            {"env_name": env_name, "split": split, "goal": goal}
            for goal in range(self.benchmark.num_goals)
            for env_name in self.benchmark.goals(split)
        ]

    def _is_task(self, task: object) -> bool:
        return (
            isinstance(task, Mapping)
            and task.keys() == {"env_name", "split", "goal"}
            and task["split"] in _SPLITS
            and task["env_name"] in list(self.benchmark.goals(task["split"]))
            and task["goal"] in range(self.benchmark.num_goals)
        )

    def _switch_to(self, env_name: str) -> GymEnv:
        if env_name not in self._made:
            self.close()
            self._made[env_name] = GymEnv(self.benchmark.make(env_name))
        return self._made[env_name]


def _observation_space() -> gymnasium.spaces.Box:
    """One space for all tasks. Meta-World's own differ, and bound a visible goal by 0."""
    return gymnasium.spaces.Box(-np.inf, np.inf, (_OBSERVATION_SIZE,), np.float64)


@functools.cache
def _draw_goals(
    name: str, env_name: str | None, seed: int, num_goals: int
) -> dict[str, dict[str, list[Any]]]:
    """The goals by split and env. Drawing takes a second for each env."""
    metaworld: Any = import_extra("metaworld", "metaworld")
    # Meta-World takes the count only through this global.
    usual, metaworld._N_GOALS = metaworld._N_GOALS, num_goals
    try:
        with seeding.preserved():
            drawn = getattr(metaworld, name)(*([env_name] if env_name else []), seed=seed)
    finally:
        metaworld._N_GOALS = usual
    goals: dict[str, dict[str, list[Any]]] = {split: {} for split in _SPLITS}
    for split, tasks in zip(_SPLITS, (drawn.train_tasks, drawn.test_tasks), strict=True):
        for task in tasks:
            goals[split].setdefault(task.env_name, []).append(task)
    return goals
