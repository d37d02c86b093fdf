"""Runs jobs side by side, each in a new process, here or on a Ray cluster."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from garage_lite.bench.folder import BenchFolder
from garage_lite.bench.jobs import Job, JobServer, Result, pack_recipe
from garage_lite.core import GarageLiteError
from garage_lite.core.settings import Count, check
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.sampler.parallel.base import count_cores
from garage_lite.sampler.parallel.cluster import join_cluster, ray_link
from garage_lite.sampler.parallel.processes import ProcessLink
from garage_lite.sampler.parallel.remote import Link, Remote, WorkerLostError

_T = TypeVar("_T")
_A_YEAR = 365 * 24 * 3600.0  # A run may take any time.


class Pool:
    """Holds the folder's lock while it is open. Closing it kills the runs, which can be resumed.

    Args:
        n_jobs: Runs at a time. By default one for each core of the machine or the cluster.
        ray: True for the cluster that `RaySampler` would join, or an address.
    """

    def __init__(
        self, folder: BenchFolder, *, n_jobs: int | None, ray: bool | str, console: bool
    ) -> None:
        self.folder, self._console = folder, console
        n_jobs, n_cores = check("n_jobs", n_jobs, Count | None), count_cores()
        self._new_link: Callable[[], Link] = functools.partial(ProcessLink, JobServer)
        if ray:
            cluster = join_cluster(ray if isinstance(ray, str) else None)
            n_cores = int(cluster.cluster_resources().get("CPU", 1))
            self._new_link = functools.partial(ray_link, JobServer, n_cpus=1)
        self.n_jobs = n_jobs or n_cores
        self._running: set[Remote] = set()
        self._lock, self._is_closed = threading.Lock(), False
        self._turns: dict[Path, threading.Lock] = collections.defaultdict(threading.Lock)
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._cleanup.enter_context(RunFolder(self.folder.path).locked())
        self._threads = self._cleanup.enter_context(ThreadPoolExecutor(self.n_jobs))
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._cleanup, self._lock:
            self._is_closed = True
            for remote in self._running:
                remote.kill()

    def map(self, function: Callable[[Any], _T], items: Iterable[Any]) -> list[_T]:
        """Call a function that may use `run`, for `n_jobs` items at a time."""
        return list(self._threads.map(function, items))

    def run(
        self,
        job: Job,
        shares: Iterable[float] = (),
        goes_on: Callable[[Result], bool] = lambda _: True,
    ) -> Result:
        """Finish a job, unless that is done already. A failure is a result too.

        Args:
            shares: After each of these shares of the run, `goes_on` may give it up.
        """
        with self._lock:
            turn = self._turns[job.path]
        with turn:  # A search may draw one point twice.
            return self._finish(job, shares, goes_on)

    def _finish(
        self, job: Job, shares: Iterable[float], goes_on: Callable[[Result], bool]
    ) -> Result:
        if (stored := self.folder.result(job)) and stored.status == "finished":
            return stored
        try:
            recipe = pack_recipe(job.algorithm)
            with self._process(job) as call:
                call("open", job=job, folder=self.folder.path / job.path, recipe=recipe)
                for share in (*shares, 1):
                    result: Result = call("advance", share=share)
                    if share < 1 and not goes_on(result):
                        break
        except WorkerLostError as cause:
            result = Result(job=job, status="failed", error=f"{job} died ({cause}).")
        except GarageLiteError as error:
            result = Result(job=job, status="failed", error=str(error))
        self._refuse_if_closed()  # Being killed is not the run's failure.
        self.folder.store(result)
        self._announce(result)
        return result

    @contextlib.contextmanager
    def _process(self, job: Job) -> Iterator[Callable[..., Any]]:
        remote = Remote(str(job), _A_YEAR)
        with self._lock:
            self._refuse_if_closed()
            remote.start(self._new_link())
            self._running.add(remote)
        try:
            yield remote.call
        finally:
            with self._lock:
                self._running.remove(remote)
                remote.kill()

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise InterruptedError

    def _announce(self, result: Result) -> None:
        if not self._console:
            return
        if result.error is not None:
            first, *rest = result.error.strip().splitlines()
            text = " ".join([first, *rest[-1:]])
        else:
            text = f"{result.job}: {result.score:.4g} after {result.steps:,} steps"
        print(f"{result.status.capitalize()}: {text}\n", end="", flush=True)
