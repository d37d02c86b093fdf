"""Plays the episodes of garage's `Evaluation` columns."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._performance import Performance, task_names
from garage_lite.compat._types import Agent
from garage_lite.compat.sampler._translation import (
    as_core_env,
    collect_episodes,
    count_tasks,
    is_built_in_agent,
)
from garage_lite.core import EnvSpec, new_generator
from garage_lite.core.protocols import Action, Env, Info, Observation
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, check
from garage_lite.sampler import LocalSampler
from garage_lite.sampler.evaluation import own_global_generators, with_time_limit

#: Making a copy of the env pays off only if the copy plays this many episodes.
_EPISODES_PER_COPY = 5
#: Bounds memory: the episodes that run side by side hold at most this many observed numbers.
_MOST_NUMBERS_HELD = 2**28


@dataclasses.dataclass
class Evaluation:
    """The settings of an evaluation. Running it does not advance training's random generators.

    Attributes:
        n_episodes: The number of episodes in each env.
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
        self, agent: Agent, envs: Sequence[Env], itr: int, discount: float
    ) -> tuple[Performance, list[str]]:
        """Play the episodes. Returns their performance, and the name of each episode's task."""
        rng = np.random.default_rng([self.seed, itr])
        parts, tasks = [], []
        for env in envs:
            for episodes in self._episodes(agent, env, draw_seed(rng)):
                parts.append(Performance.of(episodes, discount))
                tasks += task_names(episodes, None)
        return Performance.concatenate(parts), tasks

    def _episodes(self, agent: Agent, env: Env, seed: int) -> Iterator[EpisodeBatch]:
        with own_global_generators(seed):
            played = with_time_limit(as_core_env(env, self.max_episode_length))
            n_envs = self._n_envs(env, played.spec) if is_built_in_agent(agent) else 1
            if self.deterministic and not is_built_in_agent(agent):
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

    def _n_envs(self, env: Env, spec: EnvSpec) -> int:
        """How many copies of the env to step side by side."""
        # Each copy of a multi-task env must play enough episodes to reach all of its tasks.
        worth_making = self.n_episodes // (_EPISODES_PER_COPY * count_tasks(env))
        episode_size = (spec.max_episode_length or 1) * spec.observation_space.flat_dim
        return max(1, min(worth_making, _MOST_NUMBERS_HELD // episode_size))


class _TakesMean:
    """Acts with the "mean" in a user's policy's info, as garage's deterministic mode does."""

    def __init__(self, policy: Agent) -> None:
        self._policy = policy

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        action, info = self._policy.get_action(observation)
        return info.get("mean", action), info

    def reset(self) -> None:
        self._policy.reset()
