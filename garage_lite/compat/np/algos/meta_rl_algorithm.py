"""The base of algorithms that learn to adapt to new tasks."""

import abc
from typing import Any

from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._types import Agent
from garage_lite.compat.np.algos.rl_algorithm import RLAlgorithm


class MetaRLAlgorithm(RLAlgorithm):
    """What a `MetaEvaluator` tests: it explores a new task, adapts, and is scored after that."""

    @abc.abstractmethod
    def get_exploration_policy(self) -> Agent:
        """A policy that gathers episodes of one new task. Each call is for another task."""

    @abc.abstractmethod
    def adapt_policy(
        self, exploration_policy: Any, exploration_episodes: EpisodeBatch
    ) -> Agent | None:
        """A policy for the task on which `exploration_policy` played these episodes.

        It may change `exploration_policy` and return that or None, but not the trained policy.
        """
