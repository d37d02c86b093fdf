"""The worker that plays several episodes side by side."""

from typing import ClassVar

from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.core.settings import Count, check


class VecWorker(DefaultWorker):
    """A worker that steps `n_envs` envs, and asks its agent for all of their actions at once."""

    DEFAULT_N_ENVS = 8
    argument_names: ClassVar[tuple[str, ...]] = ("n_envs",)

    def __init__(
        self,
        *,
        seed: int | None,
        max_episode_length: float | None,
        worker_number: int,
        n_envs: int = DEFAULT_N_ENVS,
    ) -> None:
        super().__init__(
            seed=seed, max_episode_length=max_episode_length, worker_number=worker_number
        )
        self._envs = [None] * check("n_envs", n_envs, Count)
