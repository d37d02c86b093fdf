"""Sampling from many tasks at once."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.components import Policy
from garage_lite.core import (
    ConfigError,
    EnvSpec,
    EpisodeBatch,
    State,
    StepBatch,
    configurable,
)
from garage_lite.core.protocols import Env, EnvSource, PolicyLike
from garage_lite.core.settings import BatchSize, Count, EnvCount, Span, WorkerCount, check
from garage_lite.envs import GymEnv, RL2Env, TaskDistribution, chain
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.choice import make_sampler
from garage_lite.sampler.env_changes import Change
from garage_lite.sampler.env_group import EnvGroup
from garage_lite.sampler.infos import InfoChoice
from garage_lite.sampler.rollouts.tensor_group import is_plain_tensor_env
from garage_lite.sampler.sampler import Sampler
from garage_lite.sampler.task_actors import checked_rows
from garage_lite.sampler.task_collecting import Assignment, set_tasks, task_episodes, trial_steps
from garage_lite.sampler.worker import Collected, share

_T = TypeVar("_T")


class _CopiedForEachTask(GymEnv):
    """Wraps a tensor env, so that a sampler copies it and each copy can have its own task.

    Without a wrapper, the sampler would step all envs as rows of one object.
    """


@configurable
class MAMLSampler(Sampler):
    """Steps `envs_per_task` envs for each of `meta_batch_size` tasks, on any sampler's workers.

    Attributes:
        env: A `TaskDistribution`, or an env to make one from, with the default split of tasks.
        rollouts_per_meta_task: The episodes of each task in a batch.
        envs_per_task: By default 1, or what follows from `n_envs`.
        episodes_per_trial: For RL². Each env is wrapped in an `RL2Env`, which joins so many
            episodes into one trial.
        sampler: Where the workers run: "local", "multiprocessing" or "ray".
        sampler_options: Further arguments of that sampler, such as `timeout`.
        tasks: The `TaskDistribution`.
    """

    env: TaskDistribution | EnvSource = field(kw_only=False)
    meta_batch_size: EnvCount = 20
    rollouts_per_meta_task: Count = 10
    envs_per_task: EnvCount | None = None
    episodes_per_trial: Span | None = None
    sampler: str | type[Sampler] | None = "local"
    n_workers: WorkerCount | None = None
    sampler_options: Mapping[str, Any] | None = None

    state_fields = ("tasks",)

    def __post_init__(self) -> None:
        super().__post_init__()
        per_task = self.envs_per_task or max(1, (self.n_envs or 0) // self.meta_batch_size)
        n_envs = check("meta_batch_size * envs_per_task", self.meta_batch_size * per_task, EnvCount)
        if self.n_envs not in (None, n_envs):
            raise ConfigError(
                f"n_envs is {self.n_envs}, but meta_batch_size * envs_per_task is {n_envs}. "
                "Leave n_envs out."
            )
        if isinstance(self.sampler, Sampler):
            raise ConfigError("A MAMLSampler makes its own workers: give sampler as a name.")
        self.envs_per_task, self.n_envs = per_task, n_envs
        self._envs_per_task: int = per_task
        if not isinstance(self.env, TaskDistribution):
            self.env = TaskDistribution(self.env, seed=self.seed)
        self.tasks: TaskDistribution = self.env
        # Some envs cannot reset without a task, so they get this one before their first use.
        self._waiting_tasks = [self.tasks.example_task()]
        env: Env = self.tasks.env
        if self.episodes_per_trial:
            if any(isinstance(layer, RL2Env) for layer in chain.layers(env)):
                raise ConfigError("The sampler makes the RL2Env: pass the env that is inside it.")
            env = RL2Env(env, self.episodes_per_trial)
        elif is_plain_tensor_env(env):
            env = _CopiedForEachTask(env)
        options: dict[str, Any] = {"seed": self.seed, **(self.sampler_options or {})}
        self._workers = make_sampler(
            self.sampler, env, n_envs=n_envs, n_workers=self.n_workers, **options
        )
        # The inner sampler may be of a user's class, which need not have workers.
        self.n_workers = getattr(self._workers, "n_workers", None)
        # Shared, since it is the inner sampler that replaces workers.
        self._changes, self._logged_keys = self._workers._changes, self._workers._logged_keys

    @property
    def spec(self) -> EnvSpec:
        return self._workers.spec

    @property
    def envs_per_worker(self) -> Sequence[int]:
        return self._workers.envs_per_worker

    def sample_tasks(self) -> list[Any]:
        """A meta-batch of training tasks."""
        return self.tasks.sample(self.meta_batch_size)

    def obtain_task_episodes(
        self,
        policy: PolicyLike,
        tasks: Sequence[object],
        param_values: ArrayLike | None = None,
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
        latents: np.ndarray | None = None,
        is_scored: bool = True,
        keeps_memory: bool = False,
        all_infos: bool = False,
    ) -> list[EpisodeBatch]:
        """A batch of new episodes for each task, of which there are `meta_batch_size` or fewer.

        Args:
            param_values: A row like `policy.get_param_values()` for each task. By default the
                policy acts with its own weights in every task.
            n_episodes: For each task. By default `rollouts_per_meta_task`.
            latents: A vector for each task. The policy sees it as the skill of a
                `FixedLatentPolicy` does, while the episodes hold the env's own observations.
            is_scored: Whether the episodes count towards the log's `AverageReturn`.
            keeps_memory: A recurrent policy remembers each env's earlier episodes of this call.
            all_infos: Also keep the entries of the infos that are not numbers.
        """
        count = check("n_episodes", n_episodes, Count | None) or self.rollouts_per_meta_task
        weights = skill_space = None
        if param_values is not None:
            weights = checked_rows(policy, param_values, len(tasks), "task")
        if latents is not None:
            latents = np.asarray(latents, np.float32)
            if latents.ndim != 2 or len(latents) != len(tasks):
                raise ConfigError(
                    f"latents has shape {latents.shape}, but needs a row for each of the "
                    f"{len(tasks)} tasks."
                )
            skill_space = cast(Policy, policy).env_spec.observation_space
        by_worker = list(self._assignments_by_worker(tasks, share(count, self._envs_per_task)))
        requests: list[dict[str, object]] = [
            {
                "function": task_episodes,
                "assignments": list(assignments.values()),
                "param_values": None if weights is None else weights[list(assignments)],
                "latents": None if latents is None else latents[list(assignments)],
                "skill_space": skill_space,
                "deterministic": deterministic,
                "keeps_memory": keeps_memory,
                "all_infos": all_infos,
            }
            for assignments in by_worker
        ]
        parts: dict[int, list[EpisodeBatch]] = collections.defaultdict(list)
        with contextlib.nullcontext() if is_scored else self.unscored():
            results = self._gather("collect_with", policy, requests)
        for assignments, batches in zip(by_worker, results, strict=True):
            for number, batch in zip(assignments, batches, strict=True):
                own = parts[number]
                if batch is not None:
                    own.append(batch)
        joined = [p[0] if len(p) == 1 else EpisodeBatch.concatenate(*p) for p in parts.values()]
        self.total_env_steps += sum(len(batch.rewards) for batch in joined)
        return joined

    def obtain_trial_steps(
        self,
        policy: PolicyLike,
        tasks: Sequence[object],
        batch_size: int,
        *,
        infos: InfoChoice = False,
    ) -> tuple[StepBatch, np.ndarray]:
        """As `obtain_steps`, for RL². Running trials go on, and new ones take these tasks.

        Returns:
            The steps, and for each env that finished a trial, the episode returns of its last one.
        """
        if not self.episodes_per_trial or len(tasks) != self.meta_batch_size:
            raise ConfigError("Trials need episodes_per_trial, and meta_batch_size tasks.")
        n_rows = math.ceil(check("batch_size", batch_size, BatchSize) / sum(self.envs_per_worker))
        request = {"function": trial_steps, "n_rows": n_rows, "infos": infos}
        requests = [
            {**request, "assignments": list(assignments.values())}
            for assignments in self._assignments_by_worker(tasks, [0] * self._envs_per_task)
        ]
        batches, returns = zip(*self._gather("collect_with", policy, requests), strict=True)
        batch = StepBatch.side_by_side(batches)
        self.total_env_steps += len(batch)
        return batch, np.concatenate(returns)

    def close(self) -> None:
        self._workers.close()
        self.tasks.close()

    def _assignments_by_worker(
        self, tasks: Sequence[object], quotas: list[int]
    ) -> Iterator[dict[int, Assignment]]:
        """For each worker that has any work, its part of each task, by the task's number.

        Args:
            quotas: How many episodes each of a task's envs plays.
        """
        if not 1 <= len(tasks) <= self.meta_batch_size:
            raise ConfigError(
                f"This sampler takes 1 to meta_batch_size ({self.meta_batch_size}) tasks at a "
                f"time, not {len(tasks)}."
            )
        envs = ((number, quota) for number in range(len(tasks)) for quota in quotas)
        for size in self.envs_per_worker:
            assignments: dict[int, Assignment] = {}
            for number, quota in itertools.islice(envs, size):
                assignments.setdefault(number, Assignment(tasks[number], [])).quotas.append(quota)
            if assignments:
                yield assignments

    def _collect(
        self, method: str, actor: Actor, requests: Sequence[dict[str, object]]
    ) -> list[Collected]:
        self._prepare_workers()
        return self._workers._collect(method, actor, requests)

    def _apply(self, function: Callable[[EnvGroup], _T]) -> list[_T]:
        self._prepare_workers()
        return self._workers._apply(function)

    def _prepare_workers(self) -> None:
        self._workers.total_env_steps = self.total_env_steps  # It seeds a replaced worker.
        if self._waiting_tasks:
            self._workers._apply(functools.partial(set_tasks, tasks=self._waiting_tasks))
            self._waiting_tasks = []

    def _changes_for_copies(self) -> list[Change]:
        return self._workers._changes_for_copies()

    def _get_worker_states(self) -> list[State]:
        return self._workers._get_worker_states()

    def _set_worker_states(self, states: Sequence[State]) -> None:
        self._prepare_workers()
        self._workers._set_worker_states(states)
