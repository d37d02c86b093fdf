"""Runs jobs side by side, each in a new process, here or on a Ray cluster."""

import collections
import contextlib
import dataclasses
import functools
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from garage_lite.bench.folder import BenchFolder
from garage_lite.bench.jobs import Job, JobServer, Result, pack_recipe
from garage_lite.bench.mirror import Mirror
from garage_lite.core import ConfigError, GarageLiteError, signals
from garage_lite.core.resources import count_cores
from garage_lite.core.settings import Count, check
from garage_lite.core.text import one_line
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.transport.cluster import Cluster, RayLink, is_gpu
from garage_lite.transport.processes import ProcessLink
from garage_lite.transport.registered_ids import RegisteredIds
from garage_lite.transport.remote import Link, Remote, WorkerLostError
from garage_lite.transport.user_modules import UserModules

_T = TypeVar("_T")
_Item = TypeVar("_Item")
_L = TypeVar("_L", bound=Link)
_A_YEAR = 365 * 24 * 3600.0  # A run may take any time.
_RETRIES_ON_RAY = 3  # How often a job may die and be restarted from the same snapshot.


class Pool:
    """Runs the jobs of one folder. Use it in a `with` block, which locks that folder.

    Leaving the block kills the unfinished runs, which can be resumed. SIGUSR1 makes each run take a
    snapshot and go on.

    Args:
        n_jobs: Runs at a time. By default one for each core of the machine or the cluster.
        ray: True for the cluster that `RaySampler` would join, or an address.
    """

    def __init__(
        self, folder: BenchFolder, *, n_jobs: int | None, ray: bool | str, console: bool
    ) -> None:
        self.folder, self._console = folder, console
        n_jobs = check("n_jobs", n_jobs, Count | None)
        n_cores = count_cores()
        self._cluster: Cluster | None = None
        if ray:
            self._cluster = Cluster(ray if isinstance(ray, str) else None, UserModules())
            n_cores = int(self._cluster.ray.cluster_resources().get("CPU", 1))
        elif sys.platform == "win32":
            raise ConfigError(
                "Suites and sweeps do not work on Windows, since their processes need Linux or "
                "macOS. Run them under WSL, or start each run with `garage-lite train`."
            )
        self.n_jobs = n_jobs or n_cores
        self._running: set[Remote] = set()
        self._lock = threading.Lock()
        self._is_closed = False
        self._job_locks: dict[Path, threading.Lock] = collections.defaultdict(threading.Lock)
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._cleanup.enter_context(RunFolder(self.folder.path).locked())
        self._cleanup.enter_context(signals.calling_on_sigusr1(self._request_snapshots))
        self._threads = self._cleanup.enter_context(ThreadPoolExecutor(self.n_jobs))
        return self

    def __exit__(self, *exception: object) -> None:
        with self._cleanup, self._lock:
            self._is_closed = True
            for remote in self._running:
                remote.kill()

    def map(self, function: Callable[[_Item], _T], items: Iterable[_Item]) -> list[_T]:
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
            shares: The run is scored after each of these shares of it, such as 0.25 and 0.5.
            goes_on: Gets each of those results, and prunes the run by returning False.
        """
        with self._lock:
            job_lock = self._job_locks[job.path]
        with job_lock:  # A search may draw one point twice, and so run one job in two threads.
            return self._finish(job, shares, goes_on)

    def _finish(
        self, job: Job, shares: Iterable[float], goes_on: Callable[[Result], bool]
    ) -> Result:
        stored = self.folder.result(job)
        if stored is not None and stored.status == "finished":
            return stored
        try:
            result = self._train(job, [*shares, 1], goes_on)
        except WorkerLostError as cause:
            result = Result(job=job, status="failed", error=f"{job} died ({cause}).")
        except GarageLiteError as error:
            result = Result(job=job, status="failed", error=str(error))
        self._refuse_if_closed()  # Being killed is not the run's failure.
        self.folder.store(result)
        self._announce(result)
        return result

    def _train(self, job: Job, shares: list[float], goes_on: Callable[[Result], bool]) -> Result:
        """Train up to each share in turn. On a cluster, a job that dies resumes in a new actor."""
        folder = RunFolder(self.folder.path / job.path)
        deaths = collections.Counter[int]()  # By the epoch of the newest snapshot.
        while True:
            try:
                with self._opened(job, folder) as advance:
                    while True:
                        result = advance(shares[0])
                        if shares.pop(0) == 1 or not goes_on(result):
                            return result
            except WorkerLostError as cause:
                self._refuse_if_closed()
                epoch = max(folder.snapshot_epochs(), default=0)
                deaths[epoch] += 1
                if self._cluster is None or deaths[epoch] > _RETRIES_ON_RAY:
                    raise
                message = f"{job} died ({cause}), and goes on from epoch {epoch}."
                warnings.warn(message, stacklevel=1)

    @contextlib.contextmanager
    def _opened(self, job: Job, folder: RunFolder) -> Iterator[Callable[[float], Result]]:
        """Open a job in a new process. Yields its `JobServer.advance`."""
        parts = {"job": job, "recipe": pack_recipe(job.algorithm), "ids": RegisteredIds(repr(job))}
        if (cluster := self._cluster) is None:
            with self._process(job, lambda: ProcessLink(JobServer)) as (remote, _):
                remote.call("open", folder=folder.path, **parts)
                yield lambda share: remote.call("advance", share=share)
            return
        cluster.add_modules_named_in(repr(job))
        n_gpus = 0.0
        if is_gpu(job.settings.get("device")):
            n_gpus = cluster.gpu_share(self.n_jobs, None, "train with device='cpu'.")
            # An actor sees only its own GPU, and numbers it 0.
            parts["job"] = dataclasses.replace(job, settings={**job.settings, "device": "cuda"})
        new_link = functools.partial(RayLink, cluster, JobServer, n_cpus=1, n_gpus=n_gpus)
        with (
            folder.locked(),
            self._process(job, new_link) as (remote, link),
        ):
            folder.remove_leftovers()
            mirror = Mirror(folder.path, link.call_in_scratch)
            remote.call("open", folder=mirror.send(), **parts)
            yield lambda share: dataclasses.replace(
                _advance_on_node(remote, mirror, share), job=job
            )

    @contextlib.contextmanager
    def _process(self, job: Job, new_link: Callable[[], _L]) -> Iterator[tuple[Remote, _L]]:
        remote = Remote(str(job), _A_YEAR)
        with self._lock:
            self._refuse_if_closed()
            link = new_link()
            remote.start(link)
            self._running.add(remote)
        try:
            yield remote, link
        finally:
            with self._lock:
                self._running.remove(remote)
            remote.kill()

    def _request_snapshots(self) -> None:
        for remote in self._running.copy():  # No lock: the signal may have interrupted its holder.
            remote.request_snapshot()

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
        print(f"{result.status.capitalize()}: {one_line(text)}\n", end="", flush=True)


def _advance_on_node(remote: Remote, mirror: Mirror, share: float) -> Result:
    remote.send("advance", {"share": share})
    try:
        result: Result = remote.receive(meanwhile=mirror.fetch_if_due)
    except GarageLiteError:
        with contextlib.suppress(GarageLiteError, WorkerLostError):
            mirror.fetch()  # A failed run's logs and snapshots come back too.
        raise
    mirror.fetch()
    return result
