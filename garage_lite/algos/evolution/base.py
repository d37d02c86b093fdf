"""The loop that evolution strategies share."""

import abc
import functools
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from garage_lite.algos.algorithm import Algorithm, Runner, update_obs_statistics
from garage_lite.components import Component
from garage_lite.core import ConfigError, State, configurable, tree
from garage_lite.core.settings import Count, PopulationSize, Positive
from garage_lite.core.tree import Tree


@configurable
class Evolution(Algorithm):
    """Scores a population of parameter vectors, and moves towards the best.

    It takes any policy with `get_param_values` and `set_param_values`. Between epochs the policy
    holds the population's mean. A generation may span epochs, and an epoch may hold several.

    The running statistics of a policy's `normalize_obs` are not part of the search. They are
    updated when a generation ends, so all candidates of a generation are scored with the same
    statistics.

    Attributes:
        n_episodes: Episodes for each candidate, in which it acts deterministically.
        search_std: The initial standard deviation of each parameter among the candidates.
    """

    population_size: PopulationSize = 20
    n_episodes: Count = 1
    search_std: Positive = 0.5

    state_fields: ClassVar[tuple[str, ...]] = (
        *("mean", "generation"),
        *("_candidates", "_returns", "_observations"),
    )
    _smallest_population: ClassVar[int] = 2
    _why_only_float32: ClassVar[str] = "it takes no gradient steps"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.generation = 0

    def check_settings(self) -> None:
        super().check_settings()
        if self.population_size < self._smallest_population:
            raise ConfigError(f"population_size must be at least {self._smallest_population}.")

    def build_parts(self) -> None:
        super().build_parts()
        self.mean = np.array(self.policy.get_param_values(), np.float64)
        if self.mean.ndim != 1 or not self.mean.size:
            raise ConfigError(
                "The policy's get_param_values must give one flat vector with something to "
                f"search, not shape {self.mean.shape}."
            )
        self._candidates = np.zeros((0, len(self.mean)))
        self._returns: list[float] = []
        # What the policy has seen in this generation. None if it has no `normalize_obs`.
        self._observations: list[Tree] | None = [] if _has_obs_statistics(self.policy) else None

    def set_state(self, state: State) -> None:
        # Runs of older versions never updated the statistics, and their parameters rely on that.
        super().set_state({"observations": None, **state})

    def train(self, runner: Runner) -> None:
        score = functools.partial(self._mean_return, runner)
        for _ in runner.step_epochs():
            try:
                while runner.total_env_steps < runner.planned_env_steps:
                    self._try_next_candidate(score)
            finally:
                self.policy.set_param_values(self.mean)
            self.record_metrics({"Generation": self.generation})
            self.log_metrics()

    def run_generation(self, score: Callable[[], float]) -> list[float]:
        """Finish a generation in a loop of your own, and return the scores that it took.

        Args:
            score: Returns the policy's score. It is called once for each candidate, whose
                parameters the policy then has. With `normalize_obs`, it should pass the
                observations that the policy saw to `record_observations`.
        """
        scores = []
        generation = self.generation
        try:
            while self.generation == generation:
                scores.append(self._try_next_candidate(score))
        finally:
            self.policy.set_param_values(self.mean)
        return scores

    def record_observations(self, observations: Tree) -> None:
        """Keep a batch of a candidate's observations, for the statistics of `normalize_obs`."""
        if self._observations is not None:
            self._observations.append(
                tree.copy(self.env_spec.observation_space.batch(observations))
            )

    @abc.abstractmethod
    def ask(self) -> np.ndarray:
        """Draw the next generation, of shape (population_size, number of parameters)."""

    @abc.abstractmethod
    def tell(self, candidates: np.ndarray, returns: np.ndarray) -> None:
        """Update `mean`, and the rest of the search distribution, from the candidates' returns."""

    def _check_policy(self) -> None:
        policy = self.policy
        if not (hasattr(policy, "get_param_values") and hasattr(policy, "set_param_values")):
            name = type(self).__name__
            raise ConfigError(f"{name}'s policy needs get_param_values and set_param_values.")

    def _mean_return(self, runner: Runner) -> float:
        sampler, policy = runner.sampler, self.policy
        if self._observations is None:
            scores = sampler.obtain_scores(policy, self.n_episodes, deterministic=True)
        else:
            n_before = len(sampler.recent_scores)
            scores = []
            # In Atari a lost life may end an episode, while only a whole game gives a score.
            while (n_left := self.n_episodes - len(scores)) > 0:
                episodes = sampler.obtain_episodes(policy, n_episodes=n_left, deterministic=True)
                self.record_observations(episodes.observations)
                scores = sampler.recent_scores[n_before:]
        return float(np.mean([score.value for score in scores]))

    def _try_next_candidate(self, score: Callable[[], float]) -> float:
        if not self._returns:
            self._candidates = self.ask()
        self.policy.set_param_values(self._candidates[len(self._returns)])
        result = float(score())
        self._returns.append(result)
        if len(self._returns) == len(self._candidates):
            self.tell(self._candidates, np.array(self._returns))
            self.generation += 1
            self._returns = []
            if self._observations:
                update_obs_statistics(tree.concatenate(self._observations), self.policy)
                self._observations = []
        return result


def _has_obs_statistics(policy: object) -> bool:
    names = policy.named_variables() if isinstance(policy, Component) else ()
    return any(name.endswith("obs_mean") for name in names)
