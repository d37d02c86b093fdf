"""An env's tasks, split into training, validation and test tasks."""

import contextlib
import copy
import dataclasses
import functools
import numbers
import random
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, TypeAlias

import cloudpickle
import numpy as np

from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvSpec,
    State,
    StateError,
    configurable,
    new_generator,
)
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.protocols import EnvSource
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, Natural, TaskCount, check
from garage_lite.core.state import capture
from garage_lite.envs import chain, protocol
from garage_lite.envs.copying import copy_env
from garage_lite.envs.gym_env import GymEnv, as_gym_env
from garage_lite.envs.tasks.multi_task import MultiTaskEnv

_USUAL_TEST_TASKS = 20
#: By default, at most one in this many tasks is held out for the test.
_TASKS_PER_TEST_TASK = 5
#: After this many draws in a row that bring nothing new, an env is taken to have no more tasks.
_MAX_MISSES = 500
#: Keeps the tasks' random numbers apart from those of a sampler with the same seed.
_STREAM = 2**31
_VALIDATION_STREAM, _EXAMPLE_STREAM = _STREAM + 1, _STREAM + 2
_SAMPLE_TASKS_ADVICE = "It must give a list of n tasks for any n, repeating some if it has fewer."

#: What the user asked for: a count of tasks, a list of them, or None for the default.
_Wanted: TypeAlias = int | list[Any] | None


@configurable
class TaskDistribution(Configurable):
    """An env's tasks, split into those to train on, to pick the best policy by, and to test it on.

    Once it is built, `test_tasks` and `validation_tasks` are lists, and `train_tasks` is a list or
    None.

    Attributes:
        env: An env with `sample_tasks(n)` and `set_task(task)`, its id or a function that makes
            it. Or a list as for `MultiTaskEnv`, whose last entries are the test tasks. If the env
            has `split_tasks()`, the two lists that it gives are the training and the test tasks,
            and a count takes that many from the start of its list.
        test_tasks: A list of tasks, or how many to hold out. By default 20, but at most a fifth
            of the tasks that there are.
        train_tasks: A list of tasks, or how many to draw once. By default, each batch
            draws new tasks.
        validation_tasks: A list of tasks, or how many to hold out. By default as many as there
            are test tasks, up to 20, but only tasks that training can spare.
        seed: By default it follows from `set_seed`.
    """

    env: GymEnv = field(kw_only=False)
    # A task is whatever the env's `set_task` takes. `__post_init__` replaces None and counts.
    test_tasks: list[Any] = None  # type: ignore[assignment]
    train_tasks: list[Any] | None = None
    validation_tasks: list[Any] = None  # type: ignore[assignment]
    seed: Natural | None = None

    if TYPE_CHECKING:  # The constructor takes more kinds of value than the attributes hold.

        def __init__(
            self,
            env: EnvSource | Sequence[EnvSource],
            *,
            test_tasks: int | Sequence[object] | np.ndarray | None = None,
            train_tasks: int | Sequence[object] | np.ndarray | None = None,
            validation_tasks: int | Sequence[object] | np.ndarray | None = None,
            seed: int | None = None,
        ) -> None: ...

    state_fields = ("_rng",)

    def __post_init__(self) -> None:
        super().__post_init__()
        env = self.env
        self.env = as_gym_env(MultiTaskEnv(env) if isinstance(env, list | tuple) else env)
        if not has_tasks(self.env):
            raise ConfigError(
                f"Meta-learning needs tasks, but {type(self.env.unwrapped).__name__} lacks "
                "sample_tasks(n) or set_task(task). Give it both, pass a list of functions that "
                "each make an env, or try garage_lite/PointNavigation-v0."
            )
        if self.seed is None:
            self.seed = draw_seed(new_generator())
        self._rng = np.random.default_rng([self.seed, _STREAM])
        self._source_state: State | None = None
        test, train = (
            _read_count_or_list("test_tasks", self.test_tasks),
            _read_count_or_list("train_tasks", self.train_tasks),
        )
        validation = _read_count_or_list("validation_tasks", self.validation_tasks)
        if is_rebuilding():  # Older snapshots have no validation tasks, and must resume without.
            validation = validation or []
        own_train = None
        is_given = all(isinstance(tasks, list) for tasks in (test, train, validation))
        if not (is_given or is_rebuilding()) and hasattr(self.env, "split_tasks"):
            own_train, own_test = map(list, self.env.split_tasks())
            test, train = (
                _take_from_own_split("test_tasks", test, own_test, _keys(train, validation)),
                _take_from_own_split("train_tasks", train, own_train, _keys(test, validation)),
            )
        may_shrink = self.train_tasks is None
        self._split(test, train, _keys(validation))
        if not isinstance(validation, list):
            # Use a separate generator, so that the training tasks do not depend on these.
            with self._drawing_from(_VALIDATION_STREAM):
                validation = self._draw_validation_tasks(validation, own_train, may_shrink)
        self.validation_tasks = validation
        self._held_out |= _keys(validation)
        if self._held_out and not is_rebuilding():  # Fail now, not in the middle of a run.
            self.sample(1)
            for task in (*self.test_tasks, *validation, *(self.train_tasks or ())):
                self._source.set_task(copy.deepcopy(task))

    @property
    def spec(self) -> EnvSpec:
        return self.env.spec

    def sample(self, n_tasks: int) -> list[Any]:
        """Draw training tasks. If they are a list, none repeats before each has been drawn."""
        n_tasks = check("n_tasks", n_tasks, Count)
        if self.train_tasks is None:
            return self._draw_tasks(n_tasks, "training tasks", self._held_out, are_distinct=False)
        order = np.resize(self._rng.permutation(len(self.train_tasks)), n_tasks)
        return [self.train_tasks[i] for i in order]

    def sample_distinct(self, n_tasks: int) -> list[Any]:
        """Like `sample`, but without repeats, so it may give fewer than `n_tasks`."""
        return _distinct(self.sample(n_tasks * _TASKS_PER_TEST_TASK))[:n_tasks]

    def example_task(self) -> Any:
        """A task that is not a test task. Asking for it does not change what `sample` gives."""
        if listed := self.train_tasks or self.validation_tasks:
            return listed[0]
        with self._drawing_from(_EXAMPLE_STREAM):
            return self.sample(1)[0]

    def close(self) -> None:
        """Close the copy of the env that tasks are drawn from. A later draw makes a new copy."""
        if "_source" in vars(self):
            self._source_state = self.get_state()["source"]
            vars(self).pop("_source").close()

    def get_state(self) -> State:
        """The state includes that of the env copy, which may have a generator of its own."""
        source = self._source_state
        if "_source" in vars(self) and self.train_tasks is None:
            with contextlib.suppress(StateError):
                source = self._source.get_state()
        return {**super().get_state(), "source": source}

    def set_state(self, state: State) -> None:
        self.close()
        super().set_state(state)
        self._source_state = capture(state["source"])

    @functools.cached_property
    def _source(self) -> GymEnv:
        """A copy of the env to draw tasks from, so that drawing leaves `env` unchanged."""
        source = copy_env(self.env)
        if self._source_state is not None:
            source.set_state(self._source_state)
        return source

    @property
    def _numbered_tasks(self) -> list[int] | None:
        """All tasks of a `MultiTaskEnv`, or None for any other env."""
        base = chain.base_env(self.env)
        return list(range(len(base.envs))) if isinstance(base, MultiTaskEnv) else None

    @contextlib.contextmanager
    def _drawing_from(self, stream: int) -> Iterator[None]:
        usual, self._rng = self._rng, np.random.default_rng([self.seed or 0, stream])
        try:
            yield
        finally:
            self._rng = usual

    def _split(self, test: _Wanted, train: _Wanted, for_validation: set[Hashable]) -> None:
        """Settle the test tasks and the training tasks."""
        if for_validation & _keys(test, train):
            raise ConfigError(
                "A task of validation_tasks is also in train_tasks or test_tasks: take it out."
            )
        taken = _keys(train) | for_validation
        if (numbered := self._numbered_tasks) is not None:
            numbered = _without(numbered, taken)
        if test is None:
            pool = numbered
            if pool is None:
                pool = self._sample_from_env(_USUAL_TEST_TASKS * _TASKS_PER_TEST_TASK)
            n_free = len(_keys(pool) - taken)
            test = min(_USUAL_TEST_TASKS, (n_free + len(taken)) // _TASKS_PER_TEST_TASK, n_free)
        if isinstance(test, int):
            if numbered is not None and test <= len(numbered):
                test = numbered[len(numbered) - test :]
            else:
                test = self._draw_tasks(test, "test tasks", taken, are_distinct=True)
        self.test_tasks, self._held_out = test, _keys(test)
        if self._held_out & taken:
            raise ConfigError("A task is in both train_tasks and test_tasks: take it out of one.")
        if train is None and numbered is not None:
            train = _without(numbered, self._held_out)
        if isinstance(train, int):
            excluded = self._held_out | for_validation
            train = self._draw_tasks(train, "training tasks", excluded, are_distinct=True)
        if train is not None and not train:
            raise ConfigError("No task is left to train on: change train_tasks or test_tasks.")
        self.train_tasks = train

    def _draw_validation_tasks(
        self, count: int | None, own_train: list[Any] | None, may_shrink: bool
    ) -> list[Any]:
        """Tasks that are neither trained nor tested on.

        Args:
            own_train: The training tasks of the env's own split.
            may_shrink: Whether a count may take its tasks from the end of `train_tasks`.
        """
        used, train = _keys(self.test_tasks, self.train_tasks), self.train_tasks
        listed = self._numbered_tasks if own_train is None else own_train
        if count is None:
            if not self.test_tasks:
                return []
            pool = (
                self._sample_from_env(_USUAL_TEST_TASKS * _TASKS_PER_TEST_TASK)
                if listed is None
                else listed
            )
            is_scarce = train is None and len(_keys(pool)) < len(pool)
            spare = [] if is_scarce else _without(_distinct(pool), used)
            return spare[: min(len(self.test_tasks), _USUAL_TEST_TASKS)]
        if listed is None:
            return self._draw_tasks(count, "validation tasks", used, are_distinct=True)
        spare = _without(listed, used)[:count]
        if n_missing := count - len(spare):
            if not may_shrink or train is None or n_missing >= len(train):
                raise ConfigError(
                    f"validation_tasks is {count}, but the env has too few tasks to hold out so "
                    "many and still train. Lower it, or train_tasks."
                )
            self.train_tasks, spare = train[:-n_missing], [*train[-n_missing:], *spare]
        return spare

    def _draw_tasks(
        self, count: int, role: str, excluded: set[Hashable], *, are_distinct: bool
    ) -> list[Any]:
        tasks: list[Any] = []
        excluded, n_misses = set(excluded), 0
        while len(tasks) < count:
            for task in self._sample_from_env(count - len(tasks)):
                key = task_key(task)
                if key in excluded:
                    n_misses += 1
                    continue
                n_misses = 0
                tasks.append(task)
                if are_distinct:
                    excluded.add(key)
            if n_misses >= _MAX_MISSES:
                raise ConfigError(
                    f"The env has too few different tasks: it gave {len(tasks)} of {count} {role}. "
                    "Lower test_tasks, validation_tasks or train_tasks; test_tasks=0 holds "
                    "none out."
                )
        return tasks

    def _sample_from_env(self, count: int) -> list[Any]:
        source, seed = self._source, draw_seed(self._rng)
        with _global_generators_seeded(seed):
            protocol.seed_without_reset(source, seed)
            try:
                tasks = list(source.sample_tasks(count))
            except Exception as error:
                error.add_note(
                    f"This came from the env's sample_tasks({count}). {_SAMPLE_TASKS_ADVICE}"
                )
                raise
        if len(tasks) != count:
            raise ConfigError(
                f"The env's sample_tasks({count}) gave {len(tasks)} tasks. {_SAMPLE_TASKS_ADVICE}"
            )
        return tasks


def has_tasks(env: object) -> bool:
    """Whether the env has the two methods that meta-learning needs."""
    return hasattr(env, "sample_tasks") and hasattr(env, "set_task")


def set_any_task(env: GymEnv) -> None:
    """Set some task, always the same, since an env may be unable to reset without one."""
    if has_tasks(env):
        with _global_generators_seeded(0):
            protocol.seed_without_reset(env, 0)
            env.set_task(next(iter(env.sample_tasks(1))))


def _read_count_or_list(name: str, value: object) -> _Wanted:
    if isinstance(value, list | tuple | range | np.ndarray):
        return copy.deepcopy(list(value))
    try:
        count = check(name, value, Natural | None)
    except ConfigError:
        raise ConfigError(f"{name} must be a list of tasks or a count, not {value!r}.") from None
    return check(name, count, TaskCount | None)


def _take_from_own_split(
    name: str, wanted: _Wanted, own: Iterable[Any], taken: set[Hashable]
) -> list[Any]:
    """Take tasks from one list of the env's own split, but none that the user put elsewhere."""
    if isinstance(wanted, list):
        return wanted
    free = _without(own, taken)
    if wanted is not None and wanted > len(free):
        raise ConfigError(f"{name} is {wanted}, but the env's own split has {len(free)}: lower it.")
    return free[:wanted]


def _keys(*sides: _Wanted) -> set[Hashable]:
    """The keys of all tasks in these lists. Counts and None add no keys."""
    return {task_key(task) for side in sides if isinstance(side, list) for task in side}


def _without(tasks: Iterable[Any], keys: set[Hashable]) -> list[Any]:
    return [task for task in tasks if task_key(task) not in keys]


def _distinct(tasks: Iterable[Any]) -> list[Any]:
    return list({task_key(task): task for task in tasks}.values())


def task_key(task: Any) -> Hashable:
    """A key that is the same for equal tasks, even if their pickles differ.

    Lists, arrays and tensors with the same values have the same key.
    """
    if isinstance(task, type):
        return cloudpickle.dumps(task)
    if hasattr(task, "__array__"):
        task = task.tolist() if hasattr(task, "tolist") else np.asarray(task).tolist()
    if isinstance(task, float) and not task.is_integer():
        return float(np.float32(task))  # So that a user's 0.1 matches the env's float32 0.1.
    if dataclasses.is_dataclass(task):
        values = [getattr(task, each.name, None) for each in dataclasses.fields(task)]
        return type(task).__qualname__, task_key(values)
    if isinstance(task, set | frozenset):
        return frozenset(map(task_key, task))
    if isinstance(task, Mapping):
        return frozenset((key, task_key(value)) for key, value in task.items())
    if isinstance(task, list | tuple):
        return tuple(map(task_key, task))
    return task if isinstance(task, numbers.Number | str | None) else cloudpickle.dumps(task)


@contextlib.contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    """Seed `np.random` and `random` within a scope, for envs that draw their tasks from them."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
