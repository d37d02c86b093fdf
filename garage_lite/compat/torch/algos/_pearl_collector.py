"""How garage's PEARL collects the steps of one task."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from garage_lite.algos.meta.original_pearl import OriginalPEARL
from garage_lite.compat._tasks import Task
from garage_lite.core import EpisodeBatch, tree
from garage_lite.sampler import MAMLSampler


@dataclasses.dataclass
class TaskCollector:
    """Plays episodes of training tasks, and stores them in the algorithm's buffers.

    Attributes:
        tasks: The training tasks. A task's index here is also its key in the buffers.
        update_post_train: The posterior is inferred again after this many full episodes' steps.
    """

    algo: OriginalPEARL
    sampler: MAMLSampler
    rng: np.random.Generator
    tasks: Sequence[Task]
    update_post_train: int

    def collect(self, index: int, n_prior: int, n_posterior: int = 0, n_extra: int = 0) -> None:
        """Play one task in three phases, of at least these numbers of steps.

        The first phase draws its latents from the prior. The other two start with the prior, and
        then use the posterior. The first two phases replace the task's context, while the steps of
        the third go only to the replay buffer.
        """
        buffers = self.algo.buffers
        task = self.tasks[index]
        between_inferences = self.update_post_train * (self.sampler.spec.max_episode_length or 1)
        has_new_context = False
        for n_steps, n_at_once, is_context in (
            (n_prior, n_prior, True),
            (n_posterior, between_inferences, True),
            (n_extra, between_inferences, False),
        ):
            n_played = 0
            while n_played < n_steps:
                episodes = self._play(task, n_at_once, posterior_of=index if n_played else None)
                if not is_context:
                    buffers.add(index, episodes)
                elif has_new_context:
                    buffers.extend_context(index, episodes)
                else:
                    buffers.replace_context(index, episodes, self.rng)
                task = None  # The env is set to the task now, and None keeps it.
                has_new_context = True
                n_played += len(episodes.rewards)

    def _play(self, task: Task, n_steps: int, posterior_of: int | None) -> EpisodeBatch:
        """Play episodes, each with a new latent from a task's posterior, or else the prior."""
        algo = self.algo
        mean, std = np.zeros((1, algo.encoder.latent_size)), 1.0
        if posterior_of is not None:
            contexts = algo.buffers.sample_contexts(
                np.array([posterior_of]), algo.context_size, self.rng
            )
            posterior = algo.infer([tree.index(contexts, 0)])
            mean, std = posterior.mean, posterior.std
        played: list[EpisodeBatch] = []
        while n_steps > 0:
            played += self.sampler.obtain_task_episodes(
                algo.policy.skill, [task], latents=self.rng.normal(mean, std), n_episodes=1
            )
            task = None
            n_steps -= len(played[-1].rewards)
        return EpisodeBatch.concatenate(*played)
