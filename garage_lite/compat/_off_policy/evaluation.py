"""Plays the episodes of garage's `Evaluation` columns."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import Environment
from garage_lite.compat._performance import Performance, task_names
from garage_lite.compat.sampler._translation import acts_in_core, collect_episodes, limited
from garage_lite.core import new_generator
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, check
from garage_lite.sampler import LocalSampler
from garage_lite.sampler.evaluation import own_global_generators, with_time_limit


@dataclasses.dataclass
class Evaluation:
    """How a policy is evaluated. It leaves the generators of training alone.

    Attributes:
        n_episodes: In each env.
        deterministic: Whether a stochastic policy takes its most likely action.
        explores: Whether the exploration policy plays, and not the policy itself.
    """

    n_episodes: int
    max_episode_length: int | None
    deterministic: bool = True
    explores: bool = False
    seed: int = dataclasses.field(default_factory=lambda: draw_seed(new_generator()))

    def __post_init__(self) -> None:
        self.n_episodes = check("The number of evaluation episodes", self.n_episodes, Count)

    def run(
        self, agent: Any, envs: Sequence[Environment], itr: int, discount: float
    ) -> tuple[Performance, list[str]]:
        """How each episode went, and the name of its task."""
        rng = np.random.default_rng([self.seed, itr])
        parts, tasks = [], []
        for env in envs:
            for episode in self._episodes(agent, env, draw_seed(rng)):
                parts.append(Performance.of(episode, discount))
                tasks += task_names(episode, None)
        return Performance.concatenate(parts), tasks

    def _episodes(self, agent: Any, env: Environment, seed: int) -> Iterator[EpisodeBatch]:
        """One at a time, since the frames of all may not fit the memory."""
        if self.deterministic and not acts_in_core(agent):
            agent = _TakesMean(agent)
        options: Any = {"n_episodes": 1, "deterministic": self.deterministic}
        with own_global_generators(seed):
            played = with_time_limit(limited(env, self.max_episode_length))
            sampler = LocalSampler(played, n_envs=1, seed=seed)
            for _ in range(self.n_episodes):
                yield collect_episodes(sampler, agent, is_batched=False, **options)


class _TakesMean:
    """A user's policy in garage's deterministic mode."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def get_action(self, observation: Any) -> tuple[Any, dict[str, Any]]:
        action, info = self._policy.get_action(observation)
        return info.get("mean", action), info

    def reset(self) -> None:
        self._policy.reset()
