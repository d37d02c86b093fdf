"""Plays the episodes of garage's `Evaluation` columns."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._environment import Environment
from garage_lite.compat._performance import Performance, task_names
from garage_lite.compat.sampler._translation import acts_in_core, collect_episodes, limited
from garage_lite.core import EnvSpec, new_generator
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, check
from garage_lite.sampler import LocalSampler
from garage_lite.sampler.evaluation import own_global_generators, with_time_limit

_EPISODES_PER_COPY = 5
_MOST_NUMBERS_HELD = 2**28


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
            for episodes in self._episodes(agent, env, draw_seed(rng)):
                parts.append(Performance.of(episodes, discount))
                tasks += task_names(episodes, None)
        return Performance.concatenate(parts), tasks

    def _episodes(self, agent: Any, env: Environment, seed: int) -> Iterator[EpisodeBatch]:
        with own_global_generators(seed):
            played = with_time_limit(limited(env, self.max_episode_length))
            n_envs = self._n_envs(env, played.spec) if acts_in_core(agent) else 1
            if self.deterministic and not acts_in_core(agent):
                agent = _TakesMean(agent)
            with LocalSampler(played, n_envs=n_envs, seed=seed) as sampler:
                for n_done in range(0, self.n_episodes, n_envs):
                    yield collect_episodes(
                        sampler,
                        agent,
                        is_batched=False,
                        n_episodes=min(n_envs, self.n_episodes - n_done),
                        deterministic=self.deterministic,
                    )

    def _n_envs(self, env: Environment, spec: EnvSpec) -> int:
        """As many copies as are worth making, and whose episodes fit the memory together."""
        # A copy of a wrapper of many tasks must get through them all.
        worth_making = self.n_episodes // (_EPISODES_PER_COPY * getattr(env, "num_tasks", 1))
        episode_size = (spec.max_episode_length or 1) * spec.observation_space.flat_dim
        return max(1, min(worth_making, _MOST_NUMBERS_HELD // episode_size))


class _TakesMean:
    """A user's policy in garage's deterministic mode."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def get_action(self, observation: Any) -> tuple[Any, dict[str, Any]]:
        action, info = self._policy.get_action(observation)
        return info.get("mean", action), info

    def reset(self) -> None:
        self._policy.reset()
