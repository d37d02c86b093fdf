"""The worker that plays one episode at a time."""

from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat.sampler._translation import collect_episodes
from garage_lite.compat.sampler.worker import Worker


class DefaultWorker(Worker):
    """Plays whole episodes."""

    def rollout(self) -> EpisodeBatch:
        """Play one episode in each of the worker's envs."""
        sampler, count = self._sampler(), len(self._envs)
        episodes = collect_episodes(sampler, self.agent, is_batched=count > 1, n_episodes=count)
        return self._postprocess(episodes, self.agent)
