"""What every sampler does, wherever its workers run."""

import abc
import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from typing import Any, Self, TypeVar

from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvSpec,
    EpisodeBatch,
    Score,
    State,
    StateError,
    StepBatch,
    configurable,
    new_generator,
)
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import MAX_BATCH_SIZE, BatchSize, Count, EnvCount, Natural, check
from garage_lite.core.task_scores import TaskMeans
from garage_lite.envs.statistics import Statistics, pool_statistics
from garage_lite.envs.streams import warn_if_alike
from garage_lite.sampler import stored_spaces
from garage_lite.sampler.actors import Actor, actor_for
from garage_lite.sampler.env_changes import Change, ChangeLog, read_attribute, repeat_changes
from garage_lite.sampler.env_copies import streams_of
from garage_lite.sampler.env_group import EnvGroup
from garage_lite.sampler.exploration import Exploration
from garage_lite.sampler.infos import InfoChoice, InfoTotals, check_keys
from garage_lite.sampler.worker import Collected, share

_T = TypeVar("_T")

# After these batches, the sampler checks that its envs do not draw the same random numbers. It
# checks twice, since in a short first batch the envs may not have used all their generators.
_BATCHES_THAT_COMPARE_STREAMS = (1, 300)


@configurable
class Sampler(Configurable, abc.ABC):
    """Steps `n_envs` envs with a policy. Actions are clipped for the env and stored as sampled.

    Attributes:
        env: An env, an id, or a function that makes an env. Some subclasses take other things, such
            as a list of envs or a dynamics model.
        n_envs: How many envs it steps side by side.
        seed: Fixes the envs and the sampling of actions. By default it follows from `set_seed`.
        total_env_steps: How many steps it has handed out.
        optimize: How rollouts in a tensor env are compiled, as for `Backend.compile`. The runner
            sets it.
    """

    env: Any = field(kw_only=False)
    n_envs: EnvCount | None = None
    seed: Natural | None = None

    state_fields = ("total_env_steps",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed is None:
            self.seed = draw_seed(new_generator())
        self.total_env_steps = 0
        self.optimize: bool | None = None
        self._scores: list[Score] = []
        self._task_means: dict[str, TaskMeans] = {}  # The latest logged means of each task.
        self._changes = ChangeLog()
        self._logged_keys: list[str] = []
        self._n_batches = 0
        self._are_streams_alike = False

    @property
    @abc.abstractmethod
    def spec(self) -> EnvSpec:
        """The spaces and the time limit of its envs."""

    @property
    @abc.abstractmethod
    def envs_per_worker(self) -> Sequence[int]:
        """How many envs each worker steps."""

    @abc.abstractmethod
    def close(self) -> None:
        """Release the workers and the envs that it made. If it is used again, it makes new ones."""

    @abc.abstractmethod
    def _collect(
        self, method: str, actor: Actor, requests: Sequence[dict[str, object]]
    ) -> list[Collected]:
        """Call a method of `Worker` on the first workers, with one dict of arguments each."""

    @abc.abstractmethod
    def _get_worker_states(self) -> list[State]: ...

    @abc.abstractmethod
    def _set_worker_states(self, states: Sequence[State]) -> None: ...

    def obtain_steps(
        self,
        policy: PolicyLike,
        batch_size: int,
        *,
        exploration: Exploration | None = None,
        infos: InfoChoice = False,
        on_device: bool = False,
        all_infos: bool = False,
    ) -> StepBatch:
        """The next `batch_size` steps, rounded up so that every env takes equally many.

        Args:
            infos: The keys to put into the batch's `env_infos`, or True for all that hold numbers
                at every step.
            on_device: Let the batch hold torch tensors, if the envs are on the policy's device.
            all_infos: As `infos=True`, with the entries that are not numbers as arrays of objects.
        """
        if type(batch_size) is not int or not 1 <= batch_size <= MAX_BATCH_SIZE:
            batch_size = check("batch_size", batch_size, BatchSize)
        sizes = self.envs_per_worker
        n_rows = math.ceil(batch_size / sum(sizes))
        request: dict[str, object] = {"n_rows": n_rows, "exploration": exploration}
        if infos:
            request["infos"] = True if infos is True else check_keys("infos", infos)
        if all_infos:
            request |= {"infos": True, "all_infos": True}
        if on_device:
            request["on_device"] = True
        batch = StepBatch.side_by_side(self._gather("steps", policy, [request] * len(sizes)))
        self.total_env_steps += len(batch)
        return batch

    def obtain_episodes(
        self,
        policy: PolicyLike,
        batch_size: int | None = None,
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
        exploration: Exploration | None = None,
        fewest_episodes: bool = False,
        all_infos: bool = False,
    ) -> EpisodeBatch:
        """Whole episodes: `n_episodes` of them, or at least `batch_size` steps' worth.

        Episodes that `obtain_steps` left unfinished are abandoned.

        Args:
            fewest_episodes: Exceed `batch_size` by less than an episode for each worker, and not
                for each env. Envs then wait until their episode is sure to be needed.
            all_infos: Keep the entries of the infos that are not numbers too, as arrays of objects.
        """
        if (batch_size is None) == (n_episodes is None):
            raise ConfigError("Give either batch_size or n_episodes.")
        if n_episodes is None:
            unit, total = "n_steps", check("batch_size", batch_size, BatchSize)
        else:
            unit, total = "n_episodes", check("n_episodes", n_episodes, BatchSize)
        options: dict[str, object] = {
            "deterministic": deterministic,
            "exploration": exploration,
            "fewest_episodes": fewest_episodes,
            "all_infos": all_infos,
        }
        requests = [{unit: count, **options} for count in self._share(total)]
        batch = EpisodeBatch.concatenate(*self._gather("episodes", policy, requests))
        self.total_env_steps += len(batch.rewards)
        return batch

    def play(
        self, policy: PolicyLike, n_episodes: int, *, deterministic: bool = False
    ) -> list[Score]:
        """Play episodes (in Atari, whole games) for their scores, storing and counting no steps."""
        counts = self._share(check("n_episodes", n_episodes, Count))
        requests: list[dict[str, object]] = [
            {"n_episodes": count, "deterministic": deterministic} for count in counts
        ]
        results = self._collect("games", actor_for(policy, self.spec), requests)
        return [score for _, scores in results for score in scores]

    def obtain_scores(
        self, policy: PolicyLike, n_episodes: int, *, deterministic: bool = False
    ) -> list[Score]:
        """As `play`, but as part of training: the steps and the scores count."""
        scores = self.play(policy, n_episodes, deterministic=deterministic)
        self.total_env_steps += sum(score.length for score in scores)
        self._scores += scores
        return scores

    def count_elsewhere(self, n_steps: int, scores: Sequence[Score]) -> None:
        """Count steps and episodes that were played without this sampler, for the run's log."""
        self.total_env_steps += n_steps
        self._scores += scores

    def call(self, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """Call a method of every env, on the outermost wrapper that has it. Returns the results.

        A call that changes the envs is repeated on those that are made later: for evaluation,
        for a replaced worker and for a resumed run.
        """
        change = Change.of_call(name, args, kwargs)
        if self._changes.has_call(name):
            answers = [(results, True) for results in self._apply(change.make)]
        else:
            answers = self._apply(change.make_and_compare)
        if any(has_changed for _, has_changed in answers):
            self._changes.add(change)
        return [result for results, _ in answers for result in results]

    def get_attr(self, name: str) -> list[Any]:
        """An attribute of every env, from the outermost wrapper that has it."""
        answers = self._apply(functools.partial(read_attribute, name=name))
        return [value for values in answers for value in values]

    def set_attr(self, name: str, value: object) -> None:
        """Give an attribute of every env a copy of this value. Envs made later get it too."""
        change = Change.of_assignment(name, value)
        self._apply(change.make)
        self._changes.add(change)

    @property
    def recent_scores(self) -> list[Score]:
        """What `take_scores` would give now."""
        return list(self._scores)

    def take_scores(self) -> list[Score]:
        """The scores of the episodes that ended since the last call."""
        scores, self._scores = self._scores, []
        return scores

    @contextlib.contextmanager
    def unscored(self) -> Iterator[None]:
        """Episodes that end inside this `with` block do not count towards `AverageReturn`."""
        n_scores = len(self._scores)
        yield
        del self._scores[n_scores:]

    def get_state(self) -> State:
        return {
            **super().get_state(),
            "scores": [[*s, s.success, s.task, s.agent_returns] for s in self._scores],
            "task_means": [[task, *means] for task, means in self._task_means.items()],
            "changes": self._changes.get_state(),
            "envs_per_worker": list(self.envs_per_worker),
            "spaces": stored_spaces.describe(self.spec),
            "workers": self._get_worker_states(),
        }

    def set_state(self, state: State) -> None:
        if state["envs_per_worker"] != list(self.envs_per_worker):
            raise StateError(
                f"The stored sampler had workers with {state['envs_per_worker']} envs, but this "
                f"one has {list(self.envs_per_worker)}. Use the same n_envs and n_workers."
            )
        if "spaces" in state:
            stored_spaces.check(state["spaces"], self.spec)
        super().set_state(state)
        self._scores = [Score(*score) for score in state["scores"]]
        self._task_means = {task: TaskMeans(*rest) for task, *rest in state.get("task_means", ())}
        self._restore_changes(state.get("changes", ChangeLog().get_state()))
        self._set_worker_states(state["workers"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _apply(self, function: Callable[[EnvGroup], _T]) -> list[_T]:
        """The result of `function(group)` in each worker. The function must pickle."""
        raise ConfigError(f"A {type(self).__name__} steps no envs that could be reached.")

    @property
    def _has_env_groups(self) -> bool:
        return type(self)._apply is not Sampler._apply

    def _preparation(self) -> Callable[[EnvGroup], None]:
        """A function that gives a new group of envs the changes, tasks and logged keys so far."""
        n_envs = sum(self.envs_per_worker)
        return functools.partial(_prepare, [*self._changes.entries], [*self._logged_keys], n_envs)

    def _changes_for_copies(self) -> list[Change]:
        """The changes that a new copy of `env` would lack."""
        return self._changes.entries

    def _restore_changes(self, state: State) -> None:
        """Repeat the stored changes that the envs lack, since their state may not cover them."""
        made = self._changes.entries
        stored = ChangeLog()
        stored.set_state(state)
        is_continued = stored.entries[: len(made)] == made
        missing = stored.entries[len(made) :] if is_continued else stored.entries
        if missing:
            self._apply(functools.partial(repeat_changes, entries=missing))
        self._changes.set_state(state)

    def _take_info_totals(self, keys: Sequence[str]) -> InfoTotals:
        """The sums of the logged info entries since the last call. From now on, log `keys`."""
        totals = InfoTotals()
        if keys or self._logged_keys:
            for part in self._apply(operator.methodcaller("take_info_totals", keys)):
                totals.merge(part)
        self._logged_keys[:] = keys
        return totals

    def _read_statistics(self) -> Statistics:
        """The statistics of the wrappers that normalise observations, pooled over all envs."""
        if not self._has_env_groups:
            return {}
        return pool_statistics(self._apply(operator.methodcaller("read_statistics")))

    def _actor_for(self, policy: PolicyLike, method: str, request: dict[str, object]) -> Actor:
        """The actor for a method of `Worker`. A subclass may also add arguments to `request`."""
        return actor_for(policy, self.spec)

    def _gather(
        self, method: str, policy: PolicyLike, requests: Sequence[dict[str, object]]
    ) -> list[Any]:
        """As `_collect`, but keep the scores for the log, and return only the batches."""
        results = self._collect(method, self._actor_for(policy, method, requests[0]), requests)
        for _, scores in results:
            self._scores += scores
        self._n_batches += 1
        if self._n_batches in _BATCHES_THAT_COMPARE_STREAMS:
            self._compare_streams()
        return [batch for batch, _ in results]

    def _compare_streams(self) -> None:
        """Warn, once, if several envs draw the same random numbers."""
        if self._has_env_groups and sum(self.envs_per_worker) > 1 and not self._are_streams_alike:
            streams = [stream for part in self._apply(streams_of) for stream in part]
            self._are_streams_alike = warn_if_alike(streams)

    def _share(self, total: int) -> list[int]:
        """Split a count among the workers by their numbers of envs, leaving out zeros."""
        per_env = iter(share(total, sum(self.envs_per_worker)))
        counts = [sum(next(per_env) for _ in range(size)) for size in self.envs_per_worker]
        return [count for count in counts if count]


def _prepare(
    changes: Sequence[Change], logged_keys: Sequence[str], n_envs: int, group: EnvGroup
) -> None:
    repeat_changes(group, changes)
    group.deal_tasks(n_envs)
    group.take_info_totals(logged_keys)
