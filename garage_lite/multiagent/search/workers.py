"""Shares searches among processes."""

import contextlib
import itertools
import math
import os
import pickle
import warnings
import weakref
from collections.abc import Sequence

from garage_lite.core import ConfigError, StateError
from garage_lite.core.resources import count_cores
from garage_lite.core.settings import CoreCount, check
from garage_lite.multiagent.games import copying
from garage_lite.multiagent.search.simulations import Evaluator, Job, Settings, run_searches
from garage_lite.multiagent.search.tree import Node
from garage_lite.sampler.worker import share
from garage_lite.transport.processes import ProcessLink
from garage_lite.transport.remote import Remote, WorkerError, WorkerLostError, stop
from garage_lite.transport.server import Server

#: Starting a process takes about as long as running this many simulations.
_SIMULATIONS_BEFORE_SHARING = 50_000
#: A search takes as long as its budget says, so a slow one cannot be told from a hung one.
_TIMEOUT_SECONDS = 7 * 24 * 3600.0


def count_or_cores(name: str, count: int) -> int:
    """Check the setting `name`, in which -1 stands for the number of cores."""
    if count == -1:
        return count_cores()
    try:
        return int(check(name, count, CoreCount))
    except ConfigError as error:
        raise ConfigError(f"{error} For one on each core, pass -1.") from None


class SearchWorkers:
    """Runs tree searches in this process and in child processes.

    Each search has its own seed, so the results do not depend on the number of processes.
    """

    def __init__(self) -> None:
        self._remotes: list[Remote] = []
        self._n_workers: int | None = 1
        self._n_simulations = 0.0
        weakref.finalize(self, stop, self._remotes, os.getpid())

    def allow(self, n_workers: int | None) -> None:
        """Set the number of processes. None means all cores, once that is worth the start-up."""
        self._n_workers = None if n_workers is None else count_or_cores("n_workers", n_workers)
        if (self._n_workers or 1) > 1 and os.name != "posix":
            raise ConfigError("Search processes need Linux or macOS: pass n_workers=1.")

    def run(
        self, jobs: Sequence[Job], settings: Settings, evaluate: Evaluator | None
    ) -> list[Node]:
        """Run each job's search, and return the roots.

        The last root has its whole tree. The others may lack their children, unless
        `settings.reuse_tree` is set.
        """
        if self._n_workers is not None:
            return self._share(self._n_workers, jobs, settings, evaluate)
        # A torch or TensorFlow network would make each process load its framework, or use the GPU.
        if len(jobs) > 1 and getattr(evaluate, "is_light", True) and os.name == "posix":
            self._n_simulations += len(jobs) * settings.budget
            if self._n_simulations > _SIMULATIONS_BEFORE_SHARING:
                try:
                    return self._share(count_cores(), jobs, settings, evaluate)
                except (StateError, WorkerError) as error:
                    warnings.warn(f"Searches go on in this process alone. {error}", stacklevel=2)
                    self._n_simulations = -math.inf
        return run_searches(jobs, settings, evaluate)

    def close(self) -> None:
        stop(self._remotes, os.getpid())
        self._remotes.clear()

    def _share(
        self, count: int, jobs: Sequence[Job], settings: Settings, evaluate: Evaluator | None
    ) -> list[Node]:
        edges = itertools.accumulate(share(len(jobs), min(count, len(jobs))), initial=0)
        *parts, own = [jobs[start:end] for start, end in itertools.pairwise(edges)]
        while len(self._remotes) < len(parts):
            self._remotes.append(
                Remote(f"Search worker {len(self._remotes) + 1}", _TIMEOUT_SECONDS)
            )
            self._remotes[-1].start(ProcessLink(SearchServer))
        remotes = self._remotes[: len(parts)]
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)  # Or a late reply would answer the next request.
            for remote, part in zip(remotes, parts, strict=True):
                nodes = _leaves_first([job.root for job in part if job.root is not None])
                arguments = copying.dump((nodes, part, settings, evaluate))
                remote.send("search", {"arguments": arguments})
            own_roots = run_searches(own, settings, evaluate)
            roots = [root for remote in remotes for root in _receive(remote)]
            on_failure.pop_all()
        return roots + own_roots


class SearchServer(Server):
    def search(self, arguments: bytes) -> bytes:
        _, jobs, settings, evaluate = pickle.loads(arguments)
        roots = run_searches(jobs, settings, evaluate)
        if not settings.reuse_tree:
            for root in roots:
                root.children = {}  # Sending a tree takes nearly as long as growing it.
        return pickle.dumps((_leaves_first(roots), roots))

    def close(self) -> None:
        """There is nothing to release."""


def _leaves_first(roots: Sequence[Node]) -> list[Node]:
    """All nodes, children before parents. Pickling these first keeps the recursion shallow."""
    return [node for root in roots for node in reversed(root.descendants())]


def _receive(remote: Remote) -> list[Node]:
    try:
        return list(pickle.loads(remote.receive())[1])
    except WorkerLostError as error:
        raise WorkerError(
            f"{remote.name} died ({error}). To search in this process alone, pass n_workers=1."
        ) from None
