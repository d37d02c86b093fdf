"""On-policy algorithms that fit the baseline by itself, after the policy's step."""

from typing import ClassVar

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm, Samples
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, NonNegative
from garage_lite.functional import mean_squared_error


@configurable
class SeparatelyTrained(OnPolicyAlgorithm):
    """A value network is regressed on the returns in minibatches, with an optimizer of its own.

    Attributes:
        value_lr: The baseline's learning rate.
        update_epochs: The baseline's passes over each batch.
        entropy_weight: The weight of the entropy bonus.
    """

    value_lr: Schedule = 1e-3
    minibatch_size: Count = 128
    update_epochs: Count = 10
    entropy_weight: NonNegative = 0.0

    state_fields: ClassVar[tuple[str, ...]] = ("value_optimizer",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._trains_baseline and self.baseline.trunk is not None:
            raise ConfigError(
                f"{type(self).__name__} cannot share a trunk: fitting the baseline would move the "
                "policy. Give the baseline a body of its own, or use PPO or A2C."
            )
        b = self.backend
        self.value_optimizer = b.optimizer(self.baseline) if self._trains_baseline else None
        self._take_value_steps = b.compile_loop(self._value_step, optimize=self.compile)

    def _fit_baseline(self, samples: Samples, progress: float) -> None:
        if self._trains_baseline:
            minibatches = self._minibatches(samples, self.minibatch_size, self.update_epochs)
            needed = samples._replace(actions=None, log_probs=None, advantages=None)
            self._note(
                self._take_value_steps(minibatches, needed, value_at(self.value_lr, progress))
            )

    def _value_step(self, rows: Tensor, samples: Samples, lr: Tensor) -> Metrics:
        b = self.backend
        batch = b.take_rows(samples, rows)

        def loss() -> Tensor:
            values = self.baseline.value(batch.inputs(1))
            return mean_squared_error(b, predictions=values, targets=batch.returns)

        return {"ValueLoss": self.value_optimizer.minimize(loss, lr=lr)["Loss"]}  # type: ignore[union-attr]
