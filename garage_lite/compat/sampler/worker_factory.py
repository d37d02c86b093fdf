"""The settings of a sampler's workers."""

from collections.abc import Callable, Mapping
from typing import Any

from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.sampler.worker import Worker, check_worker_args, check_worker_class
from garage_lite.core import ConfigError
from garage_lite.core.resources import count_cores
from garage_lite.core.settings import Count, check


class WorkerFactory:
    """Holds the workers' settings. Call it with a worker's number to make that worker.

    Args:
        seed: By default the workers' randomness follows from `set_seed`.
        n_workers: By default one for each core.
    """

    def __init__(
        self,
        *,
        max_episode_length: float | None = None,
        is_tf_worker: bool = False,
        seed: int | None = None,
        n_workers: int | None = None,
        worker_class: type[Worker] = DefaultWorker,
        worker_args: Mapping[str, object] | None = None,
        max_path_length: float | None = None,
    ) -> None:
        del is_tf_worker  # TensorFlow needs no session.
        check_worker_class(worker_class)
        check_worker_args(worker_class, worker_args or {})
        self.n_workers: int = check("n_workers", n_workers, Count | None) or count_cores()
        self._is_count_given = n_workers is not None
        self._seed = seed
        self._max_episode_length = max_episode_length or max_path_length
        self._worker_class = worker_class
        self._worker_args = dict(worker_args or {})

    def prepare_worker_messages(
        self, objs: object, preprocess: Callable[[Any], Any] | None = None
    ) -> list[Any]:
        """A value for each worker, given a list with one for each, or one value for all."""
        each = objs if isinstance(objs, list) else [objs] * self.n_workers
        if len(each) != self.n_workers:
            raise ConfigError(
                f"The list has {len(each)} entries, but there are {self.n_workers} workers. Give "
                "one for each, or change n_workers."
            )
        return list(map(preprocess, each)) if preprocess else list(each)

    def __call__(self, worker_number: int) -> Worker:
        if worker_number not in range(self.n_workers):
            raise ConfigError(f"There is no worker {worker_number}: n_workers is {self.n_workers}.")
        return self._worker_class(
            seed=self._seed,
            max_episode_length=self._max_episode_length,
            worker_number=worker_number,
            **self._worker_args,
        )
