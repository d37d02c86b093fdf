"""garage's epoch for the algorithms that search a policy's parameters."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from garage_lite.algos.evolution.base import Evolution
from garage_lite.compat._algorithm import NEVER_CALLED, TranslatedAlgorithm
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._performance import Performance
from garage_lite.compat._types import TrainablePolicy
from garage_lite.core import EnvSpec, tabular
from garage_lite.core.settings import Fraction, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler
    from garage_lite.compat.trainer import Trainer

_N_RECENT_EPISODES = 100


class TranslatedEvolution(TranslatedAlgorithm):
    """An epoch is one generation, in which each candidate plays `batch_size` steps.

    Candidates sample their actions, and are ranked by their mean undiscounted return. Between
    epochs the policy holds the mean of the search.
    """

    core: Evolution

    _garage_attributes: ClassVar[AttributeTable] = {
        "_n_samples": "core.population_size",
        **refused("_train_once _sample_params", NEVER_CALLED),
        **refused("_episode_reward_mean _cur_params _all_params _all_returns"),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        sampler: "Sampler | None",
        discount: float,
        max_path_length: int | None,
    ) -> None:
        super().__init__(env_spec, policy, sampler, max_path_length)
        self._discount = check("discount", discount, Fraction)
        self._recent_returns = np.zeros(0)

    def steps_in_epoch(self, batch_size: int) -> int:
        return batch_size * self.core.population_size

    def train(self, trainer: "Trainer") -> float | None:
        """Returns the mean return of the last generation's best candidate."""
        best_return = None
        for _ in trainer.step_epochs():
            best_return = self._run_generation(trainer)
        return best_return

    def _run_generation(self, trainer: "Trainer") -> float:
        results: list[Performance] = []

        def play() -> float:
            trainer.step_episode = episodes = trainer.obtain_episodes(trainer.step_itr)
            trainer.step_itr += 1
            self.core.record_observations(episodes.observations)
            results.append(Performance.of(episodes, self._discount))
            return float(results[-1].returns.mean())

        returns = self.core.run_generation(play)
        results[-1].record(trainer.step_itr - 1)  # garage's last row is the last candidate's.
        recent = np.concatenate([self._recent_returns, *(result.returns for result in results)])
        self._recent_returns = recent[-_N_RECENT_EPISODES:]
        tabular.record("Extras/BestCandidateReturn", max(returns))
        tabular.record("Extras/MeanCandidateReturn", np.mean(returns))
        tabular.record("Extras/EpisodeRewardMean", self._recent_returns.mean())
        tabular.record("# Sample", len(returns) - 1)
        self.core.log_metrics()
        return max(returns)
