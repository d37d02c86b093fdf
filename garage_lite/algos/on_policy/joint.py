"""One optimizer for the policy and the baseline, so that they may share a trunk."""

from typing import ClassVar, Unpack

import numpy as np

from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.optimizers import BuiltOptimizer, OptimizerOptions, WithOptimizers
from garage_lite.core import ConfigError, Optimizer, Tensor, configurable
from garage_lite.core.protocols import NativeModule
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Positive


@configurable
class JointlyTrained(OnPolicyAlgorithm, WithOptimizers):
    """Trains the policy and the baseline on one `loss`, which each algorithm defines.

    Attributes:
        policy_lr: The learning rate of the policy and of a shared trunk. By default `lr`.
        value_lr: The learning rate of the value network. By default `lr`.
        max_grad_norm: The joint norm of both networks' gradients is clipped to this.
    """

    policy_lr: Schedule | None = None
    value_lr: Schedule | None = None
    max_grad_norm: Positive | None = 0.5

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer",)

    def check_settings(self) -> None:
        super().check_settings()
        if self.value_lr is not None and not self.trains_baseline:
            kind = type(self.baseline).__name__
            raise ConfigError(f"value_lr needs a value network, but a {kind} fits itself.")

    def build_parts(self) -> None:
        super().build_parts()
        self._build_optimizers()

    def make_optimizer(
        self, *modules: NativeModule, **options: Unpack[OptimizerOptions]
    ) -> Optimizer:
        options.setdefault("max_grad_norm", self.max_grad_norm)
        options.setdefault("epsilon", 1e-5)
        return super().make_optimizer(*modules, **options)

    def step_on_minibatches(self, samples: Samples, rows: np.ndarray) -> None:
        """Take and log a `gradient_step` on each minibatch. `rows` comes from `minibatches`."""
        self.record_metrics(self.compiled_loop(self._step_on)(rows, samples))

    def gradient_step(self, batch: Samples) -> Metrics:
        """One gradient step on the `loss` of a minibatch. It is compiled."""
        optimizer, policy, baseline = self._parts_trained_on(batch)
        if self.policy_lr is None and self.value_lr is None:
            lr = self.learning_rate()
        else:
            names = {id(policy): "policy_lr", id(baseline): "value_lr"}
            lr = [self.learning_rate(names.get(id(m), "lr")) for m in optimizer.modules]
        batch = self.with_shaped_advantages(batch)
        return self.minimize(optimizer, lambda: self.loss(batch), lr).metrics

    def loss(self, batch: Samples) -> Loss | Tensor:
        """The whole loss of a minibatch. It is compiled."""
        raise NotImplementedError

    def _build_optimizers(self) -> None:
        self.optimizer: BuiltOptimizer = self.make_optimizer(*self._listed_own_networks())

    def _parts_trained_on(self, batch: Samples) -> tuple[Optimizer, object, object]:
        """The optimizer, policy and baseline for this batch. A team has one set for each group."""
        return self.optimizer, self.policy, self.baseline

    def _step_on(self, rows: Tensor, samples: Samples) -> Metrics:
        return self.gradient_step(self.backend.take_rows(samples, rows))
