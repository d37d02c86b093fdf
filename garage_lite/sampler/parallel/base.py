"""The base of the samplers whose workers run in other processes."""

import abc
import itertools
import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from typing import Any, TypeVar

import numpy as np

from garage_lite.core import EnvSpec, State, configurable
from garage_lite.core.env_spec import check_same_env
from garage_lite.core.protocols import EnvSource
from garage_lite.core.resources import count_cores
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Natural, Positive, WorkerCount
from garage_lite.core.state import capture
from garage_lite.sampler.actors import Actor, policy_of
from garage_lite.sampler.env_group import EnvGroup
from garage_lite.sampler.parallel.env_parcel import EnvParcel
from garage_lite.sampler.parallel.messages import Setup
from garage_lite.sampler.parallel.policy_copy import PickledPolicy
from garage_lite.sampler.parallel.remote import RemoteWorker
from garage_lite.sampler.sampler import Sampler
from garage_lite.sampler.worker import Collected, share
from garage_lite.transport.remote import Link, WorkerError, WorkerLostError, stop

_T = TypeVar("_T")


@configurable
class ParallelSampler(Sampler):
    """Shares its envs out among workers, each of which acts with its own copy of the policy.

    Attributes:
        n_envs: The number of envs over all workers. By default one for each worker.
        n_workers: By default one for each core that this process may use. At most `n_envs`.
        timeout: Seconds that a worker may spend on one step of its envs, however long the batch.
        max_retries: How often each worker is replaced if its process dies or its node is lost.
    """

    env: EnvSource = field(kw_only=False)
    n_workers: WorkerCount | None = None
    timeout: Positive = 300.0
    max_retries: Natural = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        n_workers = self.n_workers or count_cores()
        self.n_envs = self.n_envs or n_workers
        if self.n_workers and self.n_workers > self.n_envs:
            warnings.warn(
                f"n_workers is {n_workers}, but n_envs is {self.n_envs}, so only {self.n_envs} "
                f"can work. To use them all, set n_envs={n_workers}.",
                stacklevel=3,
            )
        self.n_workers = min(n_workers, self.n_envs)
        self._sizes = share(self.n_envs, self.n_workers)
        bounds = itertools.pairwise(itertools.accumulate(self._sizes, initial=0))
        self._workers = [RemoteWorker(i, range(*b), self.timeout) for i, b in enumerate(bounds)]
        self._parcel = EnvParcel(self.env)
        self._states_at_close: list[State] | None = None
        self._has_failed = False
        weakref.finalize(self, stop, self._workers, os.getpid())
        self._spec, *others = self._call("get_spec", [{}] * self.n_workers)
        try:
            for worker, spec in zip(self._workers[1:], others, strict=True):
                check_same_env(f"Env {worker.envs[0]}", spec, self._spec)
        except BaseException:
            self._abandon()
            raise

    @property
    def spec(self) -> EnvSpec:
        return self._spec

    @property
    def envs_per_worker(self) -> Sequence[int]:
        return self._sizes

    def close(self) -> None:
        if not self._workers[0].is_running:
            return
        try:
            for worker in self._workers:
                worker.send("get_state", {})
            self._states_at_close = [worker.receive() for worker in self._workers]
        except Exception:  # Closing must work, whatever became of the workers.
            pass
        finally:
            if self._states_at_close is None:
                self._abandon()
            stop(self._workers, os.getpid())

    @abc.abstractmethod
    def _new_links(self, count: int) -> Iterator[Link]:
        """Start so many processes, giving a `Link` to each without waiting for it."""

    def _reserve_resources_for(self, policy: PickledPolicy) -> None:
        """Close the workers if this policy needs a GPU that they lack. They restart with one."""

    def _gpu_in_worker(self) -> str | None:
        """The device that workers move a GPU policy to, or None to leave it on its own."""
        return None

    def _collect(
        self, method: str, actor: Actor, requests: Sequence[dict[str, object]]
    ) -> list[Collected]:
        policy = PickledPolicy(policy_of(actor))
        self._reserve_resources_for(policy)
        if self._states_at_close is not None:
            self._set_worker_states(self._states_at_close)
        return self._call(method, requests, policy)

    def _apply(self, function: Callable[[EnvGroup], _T]) -> list[_T]:
        if self._states_at_close is not None:
            self._set_worker_states(self._states_at_close)
        return self._call("apply", [{"function": function}] * len(self._workers))

    def _get_worker_states(self) -> list[State]:
        return capture(self._states_at_close) or self._call("get_state", [{}] * len(self._workers))

    def _set_worker_states(self, states: Sequence[State]) -> None:
        self._states_at_close = None
        self._has_failed = False
        self._call("set_state", [{"state": state} for state in states])

    def _call(
        self,
        method: str,
        arguments: Sequence[dict[str, object]],
        policy: PickledPolicy | None = None,
    ) -> list[Any]:
        """Call a method of the first `len(arguments)` workers at once, replacing any that die."""
        if self._has_failed:
            self._has_failed = False
            warnings.warn("The workers were stopped, so the envs start new episodes.", stacklevel=2)
        waiting = dict(zip(self._workers, arguments, strict=False))
        results = dict.fromkeys(waiting)
        try:
            if not self._workers[0].is_running:
                self._start(self._workers)
            while waiting:  # The workers of a lost node are replaced together.
                for worker, own in waiting.items():
                    worker.send(method, own, policy)
                for worker in list(waiting):
                    try:
                        results[worker] = worker.receive()
                        del waiting[worker]
                    except WorkerLostError as cause:
                        self._replace(worker, str(cause))
            return list(results.values())
        except BaseException:
            self._abandon()  # The others are in mid-request, and one may never finish.
            raise

    def _replace(self, worker: RemoteWorker, cause: str) -> None:
        worker.kill()
        if worker.n_deaths >= self.max_retries:
            raise WorkerError(
                f"{worker.name} died ({cause}), and max_retries={self.max_retries} is used up. "
                "Look for a crash in the env, which sampler='local' shows, or a lack of memory."
            ) from None
        worker.n_deaths += 1
        worker.n_restarts += 1
        warnings.warn(
            f"{worker.name} died ({cause}) and is replaced, retry {worker.n_deaths} of "
            f"{self.max_retries}. Its envs start new episodes.",
            stacklevel=2,
        )
        self._start([worker])

    def _start(self, workers: Sequence[RemoteWorker]) -> None:
        for worker, link in zip(workers, self._new_links(len(workers)), strict=True):
            # New episodes must not repeat the first ones of the run, or of an earlier restart.
            moment = (worker.n_restarts, self.total_env_steps) if worker.n_restarts else ()
            setup = Setup(
                env=self._parcel,
                n_envs=len(worker.envs),
                first_index=worker.envs[0],
                env_seed=self._derive_seed(worker.index),
                episode_seed=self._derive_seed(worker.index, *moment),
                prepare=self._preparation(),
                gpu=self._gpu_in_worker(),
            )
            worker.start(link, setup)

    def _abandon(self) -> None:
        """Stop all workers without saving their episodes. The next request starts new ones."""
        self._has_failed = True
        for worker in self._workers:
            worker.n_restarts += 1
        stop(self._workers, os.getpid())

    def _derive_seed(self, *key: int) -> int:
        """A worker's seed. Worker 0 gets the sampler's, so that alone it matches `LocalSampler`."""
        seed = self.seed or 0
        return draw_seed(np.random.default_rng([seed, *key])) if any(key) else seed
