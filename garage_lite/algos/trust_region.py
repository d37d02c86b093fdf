"""A natural-gradient step with a line search, for any loss and any divergence."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from garage_lite.components import Component
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Fraction, Natural, NonNegative
from garage_lite.core.tree import Tree
from garage_lite.functional import conjugate_gradient


class TrustRegion:
    """Lowers `loss(*data)` as far as it can while `divergence(*data)` stays small.

    Both are scalar functions of the module's weights. The divergence must have its minimum, 0, at
    the weights from which `step` starts.

    Args:
        optimize: As for `Backend.compile`.
    """

    def __init__(
        self,
        module: Component,
        loss: Callable[..., Tensor],
        divergence: Callable[..., Tensor],
        *,
        optimize: bool | None = None,
    ) -> None:
        self._module, self._loss, self._divergence = module, loss, divergence
        b = module.backend
        self.compiled = tuple(
            b.compile(function, optimize=optimize)
            for function in (self._gradient, self._curvature_product, self._measure)
        )

    def step(
        self,
        *data: Tree,
        limit: float,
        n_iterations: int = 10,
        damping: float = 0.1,
        backtrack_ratio: float = 0.8,
        max_backtracks: int = 15,
    ) -> dict[str, float]:
        """Take the longest step that lowers the loss within the limit, or else none at all."""
        module, b = self._module, self._module.backend
        gradient_of, product_of, measure = self.compiled
        data = b.tensors(data)

        def multiply(vector: np.ndarray) -> np.ndarray:
            return b.numpy(product_of(vector, *data)) + damping * vector

        gradient = b.numpy(gradient_of(*data)).astype(np.float64)
        start, (first_loss, _) = module.get_param_values(), map(float, b.arrays(measure(*data)))
        report = {"Loss": first_loss, "GradNorm": float(np.linalg.norm(gradient))}
        direction = conjugate_gradient(multiply, gradient, n_iterations=n_iterations)
        curvature = direction @ multiply(direction)
        for n_backtracks in range(max_backtracks + 1 if curvature > 0 else 0):
            size = math.sqrt(2 * limit / curvature) * backtrack_ratio**n_backtracks
            module.set_param_values(start - size * direction)
            loss, divergence = map(float, b.arrays(measure(*data)))
            if loss < first_loss and divergence <= limit:
                return {**report, "Improvement": first_loss - loss, "KL": divergence}
        module.set_param_values(start)
        return {**report, "Improvement": 0.0, "KL": 0.0}

    def _flat_gradient(self, function: Callable[[], Tensor], **options: Any) -> Tensor:
        b = self._module.backend
        variables = list(self._module.named_variables(trainable_only=True).values())
        return b.concat([b.reshape(g, (-1,)) for g in b.gradients(function, variables, **options)])

    def _gradient(self, *data: Tree) -> Tensor:
        return self._flat_gradient(lambda: self._loss(*data))

    def _curvature_product(self, vector: Tensor, *data: Tree) -> Tensor:
        def slope() -> Tensor:
            gradient = self._flat_gradient(lambda: self._divergence(*data), nested=True)
            return self._module.backend.sum(gradient * vector)

        return self._flat_gradient(slope)

    def _measure(self, *data: Tree) -> tuple[Tensor, Tensor]:
        with self._module.backend.no_grad():
            return self._loss(*data), self._divergence(*data)


@configurable
class WithTrustRegion:
    """The settings of an algorithm that takes such steps.

    Attributes:
        cg_iterations: Conjugate-gradient iterations towards the natural gradient.
        cg_damping: Added to the diagonal of the Fisher matrix.
        backtrack_ratio: The line search shortens the step by this, up to `max_backtracks` times.
    """

    max_kl: Schedule = 0.01
    cg_iterations: Count = 10
    cg_damping: NonNegative = 0.1
    backtrack_ratio: Fraction = 0.8
    max_backtracks: Natural = 15

    def _region_settings(self, progress: float) -> dict[str, Any]:
        return {
            "limit": value_at(self.max_kl, progress),
            "n_iterations": self.cg_iterations,
            "damping": self.cg_damping,
            "backtrack_ratio": self.backtrack_ratio,
            "max_backtracks": self.max_backtracks,
        }
