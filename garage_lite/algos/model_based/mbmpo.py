"""Model-based meta-policy optimisation."""

import math

import numpy as np

from garage_lite.algos.algorithm import Runner
from garage_lite.algos.meta.outer_steps import WithTRPOOuterStep
from garage_lite.algos.model_based.base import ModelBased
from garage_lite.algos.model_based.ensemble import collect_paced
from garage_lite.core import EpisodeBatch, StepBatch, configurable, tree
from garage_lite.core.settings import Count, Fraction, NonNegative, Positive, RowCount, Span
from garage_lite.sampler.worker import share


@configurable
class MBMPO(ModelBased, WithTRPOOuterStep):
    """Meta-learns a policy that one gradient step adapts to any member of a model ensemble.

    Clavera et al. 2018, arXiv:1809.05214. It is `MAMLTRPO` with the members as its tasks, and has
    the same hooks. With r = π(a|s) / π_old(a|s) on rollouts that member k imagines,

        θ_k = θ + inner_lr * ∇ mean(r A)
        loss = -mean over k of mean(r A) at θ_k,  where  mean(KL(π_old || π)) <= max_kl  at θ_k

    The adapted weights θ_k collect the real steps. `policy` holds θ.

    Attributes:
        meta_steps: The outer steps after each fit of the model, each on new rollouts.
        rollouts_per_member: The rollouts, of at most `horizon` steps, that each member imagines for
            each inner step and for the outer step.
        first_share: The share of rollouts that start from the first state of a real episode. The
            others start from any real state.
        simulation_sleep: The least time that each real step takes, in seconds, to imitate a robot.
    """

    inner_lr: Positive = 1e-3
    meta_steps: Count = 30
    rollouts_per_member: RowCount = 20
    horizon: Span = 80
    first_share: Fraction = 0.5
    simulation_sleep: NonNegative = 0.0

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            self.run_progress = progress = runner.progress
            self.record_imagined_return()
            self.learn(self._collect(runner), progress)
            self.log_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        """Add these real steps to the model's data, fit it, and take `meta_steps` outer steps."""
        self.observe(steps)
        self.fit_model()
        for _ in range(self.meta_steps):
            self.meta_step(progress)

    def meta_step(self, progress: float = 0.0) -> None:
        """Adapt to each member, and move the policy so that the adapted ones do better."""
        self.run_progress = progress
        adaptation = self.take_inner_steps(self.play_members, len(self.dynamics.elites))
        after = self.play_members(adaptation.param_values)
        self.take_outer_step(adaptation, after)
        for name, batches in (("Pre", adaptation.first_episodes), ("Post", after)):
            returns = [batch.undiscounted_returns for batch in batches]
            self.record_metrics({f"Imagined/{name}AdaptationReturn": returns})

    def play_members(self, param_values: np.ndarray | None = None) -> list[EpisodeBatch]:
        """Rollouts in each member, with its row of `param_values` or the policy's own weights."""
        return self.imagine_by_member(
            self.rollouts_per_member, self.horizon, self.first_share, param_values
        )

    def adapted_param_values(self) -> np.ndarray:
        """The policy's weights after adapting to each member, as rows for `set_param_values`."""
        return self.take_inner_steps(self.play_members, len(self.dynamics.elites)).param_values

    def _update_obs_statistics(self, batches: list[EpisodeBatch]) -> None:
        self._update_statistics_from_real_steps(self.policy)

    def _collect(self, runner: Runner) -> StepBatch:
        """An epoch's real steps, of which each adapted policy takes an equal share in turn."""
        if not self.dynamics.has_weights:
            return collect_paced(runner, runner.batch_size, self.simulation_sleep)
        n_envs = sum(runner.sampler.envs_per_worker)
        shares = share(math.ceil(runner.batch_size / n_envs), len(self.dynamics.elites))
        # Shuffled, or one member's policy would always be the one that begins the episodes.
        adapted = self._rng.permutation(self.adapted_param_values())
        own = np.array(self.policy.get_param_values())
        parts = []
        try:
            for values, n_rows in zip(adapted, shares, strict=True):
                if n_rows:
                    self.policy.set_param_values(values)
                    parts.append(collect_paced(runner, n_rows * n_envs, self.simulation_sleep))
        finally:
            self.policy.set_param_values(own)
        return _one_after_another(parts)


def _one_after_another(parts: list[StepBatch]) -> StepBatch:
    """Join consecutive batches of the same envs, with the infos that all of them have."""
    keys = [key for key in parts[0].env_infos if all(key in part.env_infos for part in parts)]
    infos = {key: np.concatenate([part.env_infos[key] for part in parts]) for key in keys}
    transitions = tree.concatenate([part.to_transitions() for part in parts])
    return StepBatch.from_transitions(**transitions, env_infos=infos)
