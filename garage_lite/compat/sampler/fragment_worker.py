"""The worker that takes a few steps at a time, and goes on with its episodes later."""

from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat.sampler._translation import collect_fragments
from garage_lite.compat.sampler.vec_worker import VecWorker
from garage_lite.core.settings import Count, check


class FragmentWorker(VecWorker):
    """Takes `timesteps_per_call` steps in each env, and continues the episodes at the next call."""

    argument_names = ("n_envs", "timesteps_per_call")

    def __init__(
        self,
        *,
        seed: int | None,
        max_episode_length: float | None,
        worker_number: int,
        n_envs: int = VecWorker.DEFAULT_N_ENVS,
        timesteps_per_call: int = 1,
    ) -> None:
        super().__init__(
            seed=seed,
            max_episode_length=max_episode_length,
            worker_number=worker_number,
            n_envs=n_envs,
        )
        self._timesteps_per_call = check("timesteps_per_call", timesteps_per_call, Count)

    def rollout(self) -> EpisodeBatch:
        """Take the next steps of each env. In the batch, each fragment counts as an episode."""
        n_rows = self._timesteps_per_call
        return collect_fragments(self._sampler(), self.agent, n_rows * len(self._envs), n_rows)
