"""Model-ensemble policy optimisation."""

import time

import numpy as np

from garage_lite.algos.algorithm import Runner
from garage_lite.algos.model_based.base import ModelBased
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.ppo import PPO
from garage_lite.algos.on_policy.trpo import TRPO
from garage_lite.core import ConfigError, StepBatch, configurable
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, Fraction, NonNegative, Repeats, RowCount, Span


@configurable
class ModelEnsemble(ModelBased, OnPolicyAlgorithm):
    """Each epoch it collects real steps, fits the ensemble, and trains on imagined steps alone.

    Kurutach et al. 2018, arXiv:1802.10592. The loss and its hooks are those of PPO or TRPO. The
    statistics of `normalize_obs` are those of the real steps.

    Attributes:
        n_rollouts: The number of rollouts, of `horizon` steps each, in an imagined batch.
        first_share: The share of rollouts that start from the first state of a real episode. The
            others start from any real state. First states are rare in the data, but every episode
            must get past them.
        batches_per_check: The imagined batches between two checks. In a check, each member of the
            ensemble scores the policy.
        min_improved_share: An epoch's training stops when the score has improved in a smaller share
            of the members than this.
        max_checks: The most checks in an epoch.
        check_rollouts: The rollouts with which each member scores the policy.
        simulation_sleep: The least time that each real step takes, in seconds, to imitate a robot.
    """

    n_rollouts: RowCount = 100
    horizon: Span = 80
    first_share: Fraction = 0.5
    batches_per_check: Count = 3
    min_improved_share: Fraction = 0.7
    max_checks: Count = 5
    check_rollouts: RowCount = 20
    simulation_sleep: NonNegative = 0.0

    def check_settings(self) -> None:
        super().check_settings()
        if self.trains_on_sequences and self.horizon % min(self.sequence_length, self.horizon):
            raise ConfigError(
                f"With recurrence, horizon ({self.horizon}) must be a multiple of "
                f"sequence_length ({self.sequence_length})."
            )

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            progress = runner.progress
            self.record_imagined_return()
            self.learn(collect_paced(runner, runner.batch_size, self.simulation_sleep), progress)
            self.log_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        """Add these real steps to the model's data, fit it, and then train the policy in it."""
        self.observe(steps)
        self.fit_model()
        n_checks = 1
        while self.improve_policy(progress) and n_checks < self.max_checks:
            n_checks += 1
        self.record_metrics({"Imagined/Batches": n_checks * self.batches_per_check})

    def improve_policy(self, progress: float = 0.0) -> bool:
        """Train on `batches_per_check` batches. Returns whether enough members' scores improved."""
        seed = draw_seed(self._rng)  # The same starts and noise, before and after.
        before = self._returns_by_member(seed)
        for _ in range(self.batches_per_check):
            super().learn(self.imagine(self.n_rollouts, self.horizon, self.first_share), progress)
        share = float(np.mean(self._returns_by_member(seed) > before))
        self.record_metrics({"Imagined/ImprovedShare": share})
        return share >= self.min_improved_share

    def _update_obs_statistics(self, steps: StepBatch) -> None:
        self._update_statistics_from_real_steps(*self.trained_networks())

    def _returns_by_member(self, seed: int) -> np.ndarray:
        """The policy's mean return in each member of the ensemble."""
        n_envs = self.check_rollouts * len(self.dynamics.elites)
        sampler = self._imagined_sampler(
            n_envs, self.horizon, first_share=self.first_share, fixed_members=True, seed=seed
        )
        steps = sampler.obtain_steps(self.policy, n_envs * self.horizon)
        is_first_rollout = np.cumsum(steps.ends, 0) == steps.ends
        returns = (steps.rewards * is_first_rollout).sum(0)
        return returns.reshape(self.check_rollouts, -1).mean(0)


@configurable
class MEPPO(ModelEnsemble, PPO):
    """`PPO` in a model ensemble. It takes the settings of both.

    Kurutach et al. 2018, arXiv:1802.10592. `ModelEnsemble` describes the loop. On imagined steps,

        loss = -mean(min(r A, clip(r, 1 - ε, 1 + ε) A))
               - entropy_weight * mean(entropy) + value_weight * mean((V(s) - return)²)
    """

    minibatch_size: Count = 500
    update_epochs: Repeats = 4


@configurable
class METRPO(ModelEnsemble, TRPO):
    """`TRPO` in a model ensemble. It takes the settings of both.

    Kurutach et al. 2018, arXiv:1802.10592. `ModelEnsemble` describes the loop. On imagined steps,

        loss = -mean(r A) - entropy_weight * mean(entropy),  where  mean(KL(π_old || π)) <= max_kl
    """

    minibatch_size: Count = 500
    update_epochs: Repeats = 4


def collect_paced(runner: Runner, batch_size: int, seconds_per_step: float) -> StepBatch:
    """Collect real steps, and then wait until a robot would have had time to take them."""
    started = time.monotonic()
    steps = runner.obtain_steps(batch_size)
    time.sleep(max(0.0, started + len(steps.rewards) * seconds_per_step - time.monotonic()))
    return steps
