"""The outer steps of MAML: VPG, PPO, ProMP and TRPO."""

import abc
from typing import Any, ClassVar

import numpy as np

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.meta.maml import MAML
from garage_lite.algos.meta.stages import Stage
from garage_lite.algos.trust_region import TrustRegion
from garage_lite.components import Component
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Fraction, Natural, NonNegative, Positive
from garage_lite.functional import Distribution, clipped_surrogate_loss


@configurable
class _WithAdam(MAML):
    lr: Schedule = 1e-3
    max_grad_norm: Positive | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.optimizer = self.backend.optimizer(*self._trained)
        self._take_step = self.backend.compile(self._step, optimize=self.compile)

    def _step(self, stages: list[Stage], lr: Tensor, *scheduled: Tensor) -> Metrics:
        self.optimizer.max_grad_norm = self.max_grad_norm
        return self.optimizer.minimize(
            lambda: self._loss(self._unroll(stages), stages, *scheduled), lr=lr
        )

    @abc.abstractmethod
    def _loss(self, distributions: list[Distribution], stages: list[Stage], *scheduled: Any) -> Any:
        """The outer loss, with or without metrics."""


@configurable
class MAMLVPG(_WithAdam):
    """MAML with one step along the meta-gradient of each batch."""

    def _improve(self, stages: list[Stage], progress: float) -> None:
        self._note(self._take_step(stages, value_at(self.lr, progress)))

    def _loss(self, distributions: list[Distribution], stages: list[Stage], *scheduled: Any) -> Any:
        return self._surrogate_loss(distributions[-1], stages[-1])


@configurable
class MAMLPPO(_WithAdam):
    """MAML with several steps on the clipped objective. Each takes the inner steps again.

    Attributes:
        update_epochs: The outer steps on each batch.
        clip_range: How far the adapted policy's likelihood ratio may move from 1 and still gain.
    """

    update_epochs: Count = 5
    clip_range: Schedule = 0.3

    def _improve(self, stages: list[Stage], progress: float) -> None:
        lr, clip_range = value_at(self.lr, progress), value_at(self.clip_range, progress)
        stages = self.backend.tensors(stages)
        for _ in range(self.update_epochs):
            self._note(self._take_step(stages, lr, clip_range))

    def _loss(self, distributions: list[Distribution], stages: list[Stage], *scheduled: Any) -> Any:
        loss = clipped_surrogate_loss(
            self.backend,
            ratios=self._ratios(distributions[-1], stages[-1]),
            advantages=stages[-1].advantages,
            clip_range=scheduled[0],
        )
        return loss, {"KL": self._divergence(distributions[-1], stages[-1])}


@configurable
class ProMP(MAMLPPO):
    """Proximal meta-policy search (Rothfuss et al. 2019).

    It adds a penalty that keeps the pre-update policy near the one that played, so that the inner
    step's episodes stay good for every outer step.

    Attributes:
        kl_weight: The weight of that KL divergence. With several inner steps, of their mean.
    """

    kl_weight: NonNegative = 5e-4

    def _loss(self, distributions: list[Distribution], stages: list[Stage], *scheduled: Any) -> Any:
        loss, metrics = super()._loss(distributions, stages, *scheduled)
        inner_kl = sum(map(self._divergence, distributions[:-1], stages)) / (len(stages) - 1)
        return loss + self.kl_weight * inner_kl, {**metrics, "InnerKL": inner_kl}


@configurable
class MAMLTRPO(MAML):
    """MAML with the best step that moves the adapted policies by at most `max_kl`.

    Its other settings are those of `TRPO`.
    """

    max_kl: Schedule = 0.01
    cg_iterations: Count = 10
    cg_damping: NonNegative = 0.1
    backtrack_ratio: Fraction = 0.8
    max_backtracks: Natural = 15

    def __post_init__(self) -> None:
        super().__post_init__()
        module: Any = _Together(self._trained)
        self._region = TrustRegion(module, self._loss, self._kl, optimize=self.compile)
        self._compiled_parts = self._region.compiled

    def _improve(self, stages: list[Stage], progress: float) -> None:
        metrics = self._region.step(
            stages,
            limit=value_at(self.max_kl, progress),
            n_iterations=self.cg_iterations,
            damping=self.cg_damping,
            backtrack_ratio=self.backtrack_ratio,
            max_backtracks=self.max_backtracks,
        )
        self._note(metrics)

    def _loss(self, stages: list[Stage]) -> Tensor:
        return self._surrogate_loss(self._unroll(stages)[-1], stages[-1])

    def _kl(self, stages: list[Stage]) -> Tensor:
        return self._divergence(self._unroll(stages)[-1], stages[-1])


class _Together:
    """The policy and a learned inner step size, as the one module that a trust region moves."""

    def __init__(self, modules: list[Component]) -> None:
        self._modules, self.backend = modules, modules[0].backend

    def named_variables(self, *, trainable_only: bool) -> dict[str, Tensor]:
        return {
            f"{position}.{name}": variable
            for position, module in enumerate(self._modules)
            for name, variable in module.named_variables(trainable_only=trainable_only).items()
        }

    def get_param_values(self) -> np.ndarray:
        return np.concatenate([module.get_param_values() for module in self._modules])

    def set_param_values(self, values: np.ndarray) -> None:
        for module in self._modules:
            own, values = np.split(values, [len(module.get_param_values())])
            module.set_param_values(own)
