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
from garage_lite.functional import Distribution, mean_squared_error
from garage_lite.sampler.actors import can_act

_LOSSES = ("log_prob", "mse")


@configurable
class BC(WithOptimizers):
    """Fits the policy to an expert's actions. Set `eval_episodes` on the runner to see its score.

    Pomerleau 1988, "ALVINN: an autonomous land vehicle in a neural network". With a the expert's
    action,

        loss = -mean(log π(a|s)),  or with "mse",  mean((π(s) - a)²)

    Each epoch learns from `batch_size` steps: drawn from the episodes, or played by the expert.

    Attributes:
        source: An `EpisodeBatch`, or an expert policy on any back end.
        loss: "log_prob", or "mse" on the deterministic action, which a deterministic policy gets.
        update_epochs: Passes over each epoch's steps.
    """

    source: Any = field(kw_only=False)
    loss: str | None = None
    lr: Schedule = 1e-3
    minibatch_size: Count = 64
    update_epochs: Repeats = 5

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
            "log_prob": not (is_deterministic or isinstance(self.policy, DiscreteQFArgmaxPolicy)),
        }
        if not can_use[self.loss] or self.policy.memory_size:
            raise ConfigError(
                f"BC cannot train this {type(self.policy).__name__} by {self.loss!r}. It takes "
                "policies without memory: stochastic for 'log_prob', continuous for 'mse'."
            )
        if not (self._has_data or can_act(self.source)):
            kind = type(self.source).__name__
            raise ConfigError(f"BC's source must be an EpisodeBatch or a policy, not a {kind}.")

    def build_parts(self) -> None:
        super().build_parts()
        self.optimizer = self.make_optimizer(self.policy)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "source":
            self._expert = None if self._has_data else as_stateful(self.source)

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            progress = runner.progress
            self.learn(*self.demonstrations(runner), progress)
            self.log_metrics()

    def planned_gradient_steps(self, batch_size: int) -> int | None:
        """An expert steps the env. Recorded episodes do not, so the updates measure progress."""
        if not self._has_data:
            return None
        return self.update_epochs * max(1, round(batch_size / self.minibatch_size))

    def demonstrations(self, runner: Runner) -> tuple[Tree, Tree]:
        """An epoch's observations, and the expert's actions for them."""
        if self._has_data:
            rows = self._rng.integers(len(self.source.rewards), size=runner.batch_size)
            return tree.index((self.source.observations, self.source.actions), rows)
        steps = runner.sampler.obtain_steps(self.source, runner.batch_size)
        if scores := runner.sampler.take_scores():  # They are not the learner's.
            tabular.record("ExpertReturn", np.mean([score.value for score in scores]))
        return tree.merge_leading((steps.observations, steps.actions))

    def learn(self, observations: Tree, actions: Tree, progress: float = 0.0) -> None:
        """Fit the policy to a batch of steps. `progress`, from 0 to 1, drives schedules."""
        self.run_progress = progress
        update_obs_statistics(observations, self.policy)
        rows = self.minibatch_rows(tree.length(actions), self.minibatch_size, self.update_epochs)
        data = observations, self.env_spec.action_space.clip(actions)
        self.record_metrics(self.compiled_loop(self._step_on)(rows, data))

    def policy_loss(self, distribution: Distribution, actions: Tree) -> Loss | Tensor:
        """The loss on the expert's actions. It is compiled."""
        if self.loss == "mse":
            return mean_squared_error(self.backend, predictions=distribution.mode, targets=actions)
        return -self.backend.mean(distribution.log_prob(actions))

    @property
    def _has_data(self) -> bool:
        return isinstance(self.source, EpisodeBatch)

    def _step_on(self, rows: Tensor, data: tuple[Tree, Tree]) -> Metrics:
        observations, actions = self.backend.take_rows(data, rows)

        def loss() -> Loss | Tensor:
            return self.policy_loss(self.policy(observations), actions)

        return self.minimize(self.optimizer, loss, self.learning_rate()).metrics
