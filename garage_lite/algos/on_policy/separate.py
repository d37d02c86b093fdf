"""Trains a value network separately, after the policy's step, as VPG and TRPO do."""

from typing import Any, ClassVar

from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.optimizers import WithOptimizers
from garage_lite.core import ConfigError, Optimizer, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, Repeats


@configurable
class SeparatelyTrained(OnPolicyAlgorithm, WithOptimizers):
    """Trains a value network on `value_loss`, in minibatches, with an optimizer of its own.

    Attributes:
        value_lr: The baseline's learning rate.
        update_epochs: The baseline's passes over each batch.
        minibatch_size: The steps in each of the baseline's minibatches.
    """

    value_lr: Schedule = 1e-3
    minibatch_size: Count = 128
    update_epochs: Repeats = 10

    state_fields: ClassVar[tuple[str, ...]] = ("value_optimizer",)
    optimizer_names: ClassVar[tuple[str, ...]] = ("value_optimizer",)

    def check_settings(self) -> None:
        super().check_settings()
        if self.trains_baseline and self._trained_baseline.trunk is not None:
            raise ConfigError(
                f"{type(self).__name__} cannot share a trunk: fitting the baseline would move the "
                "policy. Give the baseline a body of its own, or use PPO or A2C."
            )

    def build_parts(self) -> None:
        super().build_parts()
        self.value_optimizer: Optimizer | Any = None  # It stays None without a value network.
        if self.trains_baseline:
            # Fitting the baseline must not move layers that it shares with the policy.
            self.value_optimizer = self.make_optimizer(
                self.baseline, rate="value_lr", exclude=[self.policy]
            )

    def fit_value_network(self, samples: Samples) -> None:
        """Pass over the batch `update_epochs` times, if the baseline is a value network."""
        if self.trains_baseline:
            rows = self.minibatches(samples, self.minibatch_size, self.update_epochs)
            self.record_metrics(self.compiled_loop(self._value_step_on)(rows, samples))

    def value_loss(self, values: Tensor, batch: Samples) -> Loss | Tensor:
        """The value network's loss on a minibatch. It is compiled."""
        raise NotImplementedError

    def _value_step_on(self, rows: Tensor, samples: Samples) -> Metrics:
        batch = self.backend.take_rows(samples, rows)

        def loss() -> Loss | Tensor:
            return self.value_loss(self._trained_baseline.value(batch.baseline_inputs), batch)

        lr = self.learning_rate("value_lr")
        return self.minimize(self.value_optimizer, loss, lr, "Value").metrics
