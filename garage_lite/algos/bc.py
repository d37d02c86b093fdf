"""Behavioural cloning."""

import os
from collections.abc import Iterable
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from garage_lite.algos.algorithm import Runner, update_obs_statistics
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.offline.base import (
    STEPS_PER_UPDATE,
    refuse_changed,
    update_sizes,
    without_effect,
)
from garage_lite.algos.offline.dataset_buffer import NO_DATASET, DatasetBuffer
from garage_lite.algos.optimizers import BuiltOptimizer, WithOptimizers
from garage_lite.components.policies import (
    ContinuousPolicy,
    DeterministicMLPPolicy,
    DiscreteQFArgmaxPolicy,
)
from garage_lite.core import ConfigError, EpisodeBatch, State, Tensor, configurable, tabular, tree
from garage_lite.core.errors import unknown_name
from garage_lite.core.hints import MayLearnOffline
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, Repeats, check
from garage_lite.core.tree import Tree
from garage_lite.core.whole_state import as_stateful
from garage_lite.functional import Deterministic, Distribution, mean_squared_error
from garage_lite.sampler.actors import can_act

_LOSSES = ("log_prob", "mse", "sampled_mse")
_NO_SOURCE = f"BC has no source to train on, such as an EpisodeBatch or a policy. {NO_DATASET}"


@configurable
class BC(WithOptimizers, MayLearnOffline):
    """Behavioural cloning: fits the policy to the actions of a dataset or of an expert.

    Pomerleau 1988, "ALVINN: an autonomous land vehicle in a neural network". With a the expert's
    action,

        loss = -mean(log π(a|s)),  or with "mse",  mean((π(s) - a)²)

    Each epoch learns from `batch_size` steps, which are drawn from the given episodes or played by
    the expert. With a `dataset`, an epoch is `batch_size` gradient steps instead, as in
    `OfflineAlgorithm`. Set `eval_episodes` on the runner to see the policy's score.

    Attributes:
        source: An `EpisodeBatch`, or an expert policy on any back end. None if you call `learn`.
        loss: "log_prob", or "mse" between the policy's deterministic action and the expert's. The
            default is "mse" for a deterministic policy, and otherwise "log_prob". "sampled_mse"
            uses a sampled action, and so also shrinks a Gaussian policy's standard deviation.
        update_epochs: Passes over each epoch's steps.
        n_minibatches: The number of minibatches in a pass, in place of `minibatch_size`.
        dataset: A Minari id or a folder, in place of `source`. Snapshots do not hold its steps.
    """

    if TYPE_CHECKING:  # At run time the default is set below the class.
        source: EpisodeBatch | PolicyLike | None = field(default=None, kw_only=False)
    else:
        source: EpisodeBatch | PolicyLike | None = field(kw_only=False)
    loss: str | None = None
    lr: Schedule = 1e-3
    minibatch_size: Count = 64
    update_epochs: Repeats = 5
    n_minibatches: Count | None = None
    dataset: str | os.PathLike[str] | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer", "_expert")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._dataset_buffer: DatasetBuffer | None = None
        self._n_minibatches_due = 1
        with self._setting_up():
            self.apply_setting("source")
            self.apply_setting("dataset")

    @classmethod
    def settings_without_effect(cls) -> dict[str, str]:
        """The settings that are refused together with a `dataset`, each with the reason."""
        passes = dict.fromkeys(("update_epochs", "n_minibatches"), "draws each minibatch anew")
        return {**passes, "source": "needs no other expert"}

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
        if self.dataset is not None:
            unused = self.settings_without_effect()
            reason = unused.pop("source")
            if self.source is not None:
                raise without_effect(type(self).__name__, "source", reason)
            refuse_changed(self, unused)

    def build_parts(self) -> None:
        super().build_parts()
        self.optimizer: BuiltOptimizer = self.make_optimizer(self.policy)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "source":
            self._expert = as_stateful(self.source) if self._has_expert else None
        if name == "dataset" and self._dataset_buffer is not None:
            self._dataset_buffer.dataset = self.dataset
        elif name == "dataset" and self.dataset is not None:
            self._dataset_buffer = DatasetBuffer(self.env_spec, dataset=self.dataset)
        self._copy_dataset_name()

    def settings(self) -> dict[str, Any]:
        unused = {} if self._dataset_buffer is None else self.settings_without_effect()
        return {name: value for name, value in super().settings().items() if name not in unused}

    def get_state(self) -> State:
        state = super().get_state()
        if self._dataset_buffer is not None:
            state["buffer"] = self._dataset_buffer.get_state()
        return state

    def set_state(self, state: State) -> None:
        super().set_state(state)
        if self._dataset_buffer is not None:
            self._dataset_buffer.set_state(state.get("buffer", {}))
            self._copy_dataset_name()

    def takes_env_steps(self) -> bool:
        return self._dataset_buffer is None

    def check_ready(self) -> None:
        cls = type(self)
        needs_data = cls.train is BC.train and cls.demonstrations is BC.demonstrations
        if self._dataset_buffer is not None:
            self._dataset_buffer.load()
        elif needs_data and self.source is None:
            raise ConfigError(_NO_SOURCE)

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            for n_minibatches in self._update_sizes(runner.batch_size):
                self._n_minibatches_due = n_minibatches
                progress = runner.progress
                self.learn(*self.demonstrations(runner), progress)
            self.log_metrics()

    def planned_gradient_steps(self, batch_size: int) -> int | None:
        """With an expert, env steps measure progress. With recorded data, gradient steps do."""
        if self._has_expert:
            return None
        if self._dataset_buffer is not None:
            return batch_size
        return self.update_epochs * max(1, round(batch_size / self._rows_each(batch_size)))

    def demonstrations(self, runner: Runner) -> tuple[Tree, Tree]:
        """An epoch's observations, and the expert's actions for them.

        With a `dataset`, it is called for each part of an epoch.
        """
        if self._dataset_buffer is not None:
            return self._draw(self._dataset_buffer, self._n_minibatches_due)
        if self.source is None:
            raise ConfigError(_NO_SOURCE)
        if isinstance(self.source, EpisodeBatch):
            rows = self._rng.integers(len(self.source.rewards), size=runner.batch_size)
            return tree.index((self.source.observations, self.source.actions), rows)
        steps = runner.sampler.obtain_steps(self.source, runner.batch_size)
        if scores := runner.sampler.take_scores():  # Or the log would credit them to the policy.
            tabular.record("ExpertReturn", np.mean([score.value for score in scores]))
        return tree.merge_leading((steps.observations, steps.actions))

    def learn(self, observations: Tree, actions: Tree, progress: float = 0.0) -> Metrics:
        """Fit the policy to a batch of steps. `progress`, from 0 to 1, drives schedules.

        Returns:
            The metrics that it recorded, each with an entry for every minibatch.
        """
        self.run_progress = progress
        update_obs_statistics(observations, self.policy)
        n_rows = tree.length(actions)
        n_passes = self.update_epochs if self._dataset_buffer is None else 1
        rows = self.minibatch_rows(n_rows, self._rows_each(n_rows), n_passes)
        noise = None
        if self.loss == "sampled_mse":
            noise = self.normal_noise(n_rows, *self.env_spec.action_space.shape)
        if self.policy.clip_actions:
            actions = self.env_spec.action_space.clip(actions)
        metrics = self.compiled_loop(self._step_on)(rows, (observations, actions, noise))
        self.record_metrics(metrics)
        return metrics

    def learn_offline(self, n_steps: int, progress: float = 0.0) -> None:
        """Take `n_steps` gradient steps on the `dataset`, as an `OfflineAlgorithm` does."""
        name = type(self).__name__
        instead = "call learn(observations, actions)"
        if self._dataset_buffer is None:
            raise ConfigError(f"This {name} has no dataset: give it one, or {instead}.")
        if type(self).demonstrations is not BC.demonstrations:
            raise ConfigError(f"learn_offline has no runner for {name}.demonstrations: {instead}.")
        for n_minibatches in self._update_sizes(check("n_steps", n_steps, Repeats)):
            self.learn(*self._draw(self._dataset_buffer, n_minibatches), progress)

    def policy_loss(self, distribution: Distribution, actions: Tree) -> Loss | Tensor:
        """-mean(log π(a|s)), or mean((π(s) - a)²), for the expert's actions a. It is compiled."""
        if self.loss != "log_prob":
            return mean_squared_error(self.backend, predictions=distribution.mode, targets=actions)
        return -self.backend.mean(distribution.log_prob(actions))

    @property
    def _has_data(self) -> bool:
        return isinstance(self.source, EpisodeBatch)

    @property
    def _has_expert(self) -> bool:
        return can_act(self.source)

    def _draw(self, buffer: DatasetBuffer, n_minibatches: int) -> tuple[Tree, Tree]:
        drawn = buffer.sample(n_minibatches * self.minibatch_size)
        return drawn.observations, drawn.actions

    def _copy_dataset_name(self) -> None:
        """Take over the buffer's name for the dataset, which is valid in any working directory."""
        if self._dataset_buffer is not None:
            vars(self)["dataset"] = self._dataset_buffer.dataset

    def _update_sizes(self, batch_size: int) -> Iterable[int]:
        """The number of minibatches for each call of `learn` in an epoch.

        Without a dataset there is one call, and the number goes unused.
        """
        if self._dataset_buffer is None:
            return [1]
        most = min(STEPS_PER_UPDATE, self._dataset_buffer.most_minibatches(self.minibatch_size))
        return update_sizes(batch_size, most)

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


# `source` may be left out when a `dataset` is given. The default is set here, because a default on
# the field would break every subclass that adds a positional field without a default.
BC.__init__.__defaults__ = (None,)
