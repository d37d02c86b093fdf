"""Behavioural cloning."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from garage_lite.algos.algorithm import Runner, update_obs_statistics
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.optimizers import WithOptimizers
from garage_lite.components.policies import (
    ContinuousPolicy,
    DeterministicMLPPolicy,
    DiscreteQFArgmaxPolicy,
)
from garage_lite.core import ConfigError, EpisodeBatch, Tensor, configurable, tabular, tree
from garage_lite.core.errors import unknown_name
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, Repeats
from garage_lite.core.tree import Tree
from garage_lite.core.whole_state import as_stateful
from garage_lite.functional import Deterministic, Distribution, mean_squared_error
from garage_lite.sampler.actors import can_act

_LOSSES = ("log_prob", "mse", "sampled_mse")


@configurable
class BC(WithOptimizers):
    """Fits the policy to an expert's actions. Set `eval_episodes` on the runner to see its score.

    Pomerleau 1988, "ALVINN: an autonomous land vehicle in a neural network". With a the expert's
    action,

        loss = -mean(log π(a|s)),  or with "mse",  mean((π(s) - a)²)

    Each epoch learns from `batch_size` steps: drawn from the episodes, or played by the expert.

    Attributes:
        source: An `EpisodeBatch`, or an expert policy on any back end. None if you call `learn`.
        loss: "log_prob", or "mse" on the deterministic action, which a deterministic policy gets.
            "sampled_mse" takes a sampled action, and so also narrows a Gaussian.
        update_epochs: Passes over each epoch's steps.
        n_minibatches: The number of minibatches in a pass, in place of `minibatch_size`.
    """

    source: Any = field(kw_only=False)
    loss: str | None = None
    lr: Schedule = 1e-3
    minibatch_size: Count = 64
    update_epochs: Repeats = 5
    n_minibatches: Count | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer", "_expert")

    def __post_init__(self) -> None:
        super().__post_init__()
        with self._setting_up():
            self.apply_setting("source")

    def check_settings(self) -> None:
        super().check_settings()
        is_deterministic = isinstance(self.policy, DeterministicMLPPolicy)
        self.loss = self.loss or ("mse" if is_deterministic else "log_prob")
        if self.loss not in _LOSSES:
            raise ConfigError(unknown_name("loss", self.loss, _LOSSES))
        can_use = {
            "mse": isinstance(self.policy, ContinuousPolicy),
            "sampled_mse": isinstance(self.policy, ContinuousPolicy),
            "log_prob": not (is_deterministic or isinstance(self.policy, DiscreteQFArgmaxPolicy)),
        }
        if not can_use[self.loss] or self.policy.memory_size:
            raise ConfigError(
                f"BC cannot train this {type(self.policy).__name__} by {self.loss!r}. It takes "
                "policies without memory: stochastic for 'log_prob', continuous for 'mse'."
            )
        if not (self.source is None or self._has_data or self._has_expert):
            kind = type(self.source).__name__
            raise ConfigError(f"BC's source must be an EpisodeBatch or a policy, not a {kind}.")

    def build_parts(self) -> None:
        super().build_parts()
        self.optimizer = self.make_optimizer(self.policy)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "source":
            self._expert = as_stateful(self.source) if self._has_expert else None

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            progress = runner.progress
            self.learn(*self.demonstrations(runner), progress)
            self.log_metrics()

    def planned_gradient_steps(self, batch_size: int) -> int | None:
        """An expert steps the env. Recorded episodes do not, so the updates measure progress."""
        if self._has_expert:
            return None
        return self.update_epochs * max(1, round(batch_size / self._rows_each(batch_size)))

    def demonstrations(self, runner: Runner) -> tuple[Tree, Tree]:
        """An epoch's observations, and the expert's actions for them."""
        if self.source is None:
            raise ConfigError("BC has no source to train on: give it an EpisodeBatch or a policy.")
        if self._has_data:
            rows = self._rng.integers(len(self.source.rewards), size=runner.batch_size)
            return tree.index((self.source.observations, self.source.actions), rows)
        steps = runner.sampler.obtain_steps(self.source, runner.batch_size)
        if scores := runner.sampler.take_scores():  # They are not the learner's.
            tabular.record("ExpertReturn", np.mean([score.value for score in scores]))
        return tree.merge_leading((steps.observations, steps.actions))

    def learn(self, observations: Tree, actions: Tree, progress: float = 0.0) -> Metrics:
        """Fit the policy to a batch of steps. `progress`, from 0 to 1, drives schedules.

        Returns:
            The metrics that it recorded, each with an entry for every minibatch.
        """
        self.run_progress = progress
        update_obs_statistics(observations, self.policy)
        n_rows, space = tree.length(actions), self.env_spec.action_space
        rows = self.minibatch_rows(n_rows, self._rows_each(n_rows), self.update_epochs)
        noise = self.normal_noise(n_rows, *space.shape) if self.loss == "sampled_mse" else None
        data = observations, space.clip(actions) if self.policy.clip_actions else actions, noise
        self.record_metrics(metrics := self.compiled_loop(self._step_on)(rows, data))
        return metrics

    def policy_loss(self, distribution: Distribution, actions: Tree) -> Loss | Tensor:
        """The loss on the expert's actions. It is compiled."""
        if self.loss != "log_prob":
            return mean_squared_error(self.backend, predictions=distribution.mode, targets=actions)
        return -self.backend.mean(distribution.log_prob(actions))

    @property
    def _has_data(self) -> bool:
        return isinstance(self.source, EpisodeBatch)

    @property
    def _has_expert(self) -> bool:
        return can_act(self.source)

    def _rows_each(self, n_rows: int) -> float:
        return self.minibatch_size if self.n_minibatches is None else n_rows / self.n_minibatches

    def _step_on(self, rows: Tensor, data: tuple[Tree, Tree, Tensor | None]) -> Metrics:
        observations, actions, noise = self.backend.take_rows(data, rows)

        def loss() -> Loss | Tensor:
            distribution = self.policy(observations)
            if noise is not None:
                distribution = Deterministic(self.backend, distribution.sample(noise))
            return self.policy_loss(distribution, actions)

        return self.minimize(self.optimizer, loss, self.learning_rate()).metrics
