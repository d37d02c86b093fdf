"""One optimizer for the policy and the baseline, so that they may share a trunk."""

from typing import Any, ClassVar

import numpy as np

from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.optimizers import WithOptimizers
from garage_lite.core import ConfigError, Optimizer, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Positive


@configurable
class JointlyTrained(OnPolicyAlgorithm, WithOptimizers):
    """Steps both networks down one `loss`. The algorithm's own file says what that is.

    Attributes:
        policy_lr: The policy's rate, and that of a shared trunk. By default `lr`.
        value_lr: The value network's rate. By default `lr`.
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

    def make_optimizer(self, *modules: Any, **options: Any) -> Optimizer:
        own = {"max_grad_norm": self.max_grad_norm, "epsilon": 1e-5}
        return super().make_optimizer(*modules, **{**own, **options})

    def step_on_minibatches(self, samples: Samples, rows: np.ndarray) -> None:
        """Take and log a `gradient_step` for each of the `minibatches`, in one compiled call."""
        self.record_metrics(self.compiled_loop(self._step_on)(rows, samples))

    def gradient_step(self, batch: Samples) -> Metrics:
        """One step down `loss` on a minibatch. It is compiled."""
        optimizer, policy, baseline = self._parts_trained_on(batch)
        if self.policy_lr is None and self.value_lr is None:
            lr = self.learning_rate()
        else:
            names = {id(policy): "policy_lr", id(baseline): "value_lr"}
            lr = [self.learning_rate(names.get(id(m), "lr")) for m in optimizer.modules]
        batch = self.with_shaped_advantages(batch)
        return self.minimize(optimizer, lambda: self.loss(batch), lr).metrics

    def loss(self, batch: Samples) -> Loss | Tensor:
        raise NotImplementedError

    def _build_optimizers(self) -> None:
        self.optimizer = self.make_optimizer(*self._listed_own_networks())

    def _parts_trained_on(self, batch: Samples) -> tuple[Optimizer, object, object]:
        """The optimizer, the policy and the baseline. A team has several of each."""
        return self.optimizer, self.policy, self.baseline

    def _step_on(self, rows: Tensor, samples: Samples) -> Metrics:
        return self.gradient_step(self.backend.take_rows(samples, rows))
