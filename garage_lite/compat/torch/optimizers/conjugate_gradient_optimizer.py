"""A trust-region step."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import ClassVar

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from garage_lite.algos.on_policy.solvers import NaturalStep
from garage_lite.algos.trust_region import TrustRegion
from garage_lite.compat._attributes import AttributeTable, GarageAttributes, Refusal, refused
from garage_lite.compat._facade import Facade
from garage_lite.compat._on_policy import natural_step
from garage_lite.core import ConfigError, get_backend
from garage_lite.core.settings import NonNegative, check

_FIXED = Refusal("is fixed by the constructor, and to_core() shows it. Build a new optimizer.")


class ConjugateGradientOptimizer(GarageAttributes, Facade):
    """A natural-gradient step with a line search.

    Built-in algorithms only read its settings. Your own algorithm can call `step`.

    Args:
        max_constraint_value: The upper limit of the constraint, usually a mean KL divergence.
        max_backtracks: How many step sizes the line search tries.
        hvp_reg_coeff: Added to the diagonal of the constraint's Hessian.
        accept_violation: With `max_backtracks=1`, take the step whatever it leads to.
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        **refused(
            "_max_constraint_value _cg_iters _max_backtracks _backtrack_ratio _hvp_reg_coeff "
            "_accept_violation",
            _FIXED,
        ),
    }

    def __init__(
        self,
        params: Iterable[torch.Tensor],
        max_constraint_value: float,
        cg_iters: int = 10,
        max_backtracks: int = 15,
        backtrack_ratio: float = 0.8,
        hvp_reg_coeff: float = 1e-5,
        accept_violation: bool = False,
    ) -> None:
        self._params = list(params)
        self.core = natural_step(
            self,
            limit=check("max_constraint_value", max_constraint_value, NonNegative),
            cg_iters=cg_iters,
            damping=check("hvp_reg_coeff", hvp_reg_coeff, NonNegative),
            backtrack_ratio=backtrack_ratio,
            max_backtracks=max_backtracks,
            accept_violation=accept_violation,
        )

    def to_core(self) -> NaturalStep:
        return self.core

    def zero_grad(self) -> None:
        for parameter in self._params:
            parameter.grad = None

    def step(
        self, f_loss: Callable[[], torch.Tensor], f_constraint: Callable[[], torch.Tensor]
    ) -> None:
        """Lower `f_loss()` within the limit on `f_constraint()`. It takes the gradients itself."""
        weights = _Weights([each for each in self._params if each.requires_grad])
        region = TrustRegion(weights, f_loss, f_constraint, any_rows=True)
        region.step(**dataclasses.asdict(self.core))


class _Weights(torch.nn.Module):
    """Gives a plain list of parameters the methods that `TrustRegion` needs of a network."""

    def __init__(self, parameters: list[torch.Tensor]) -> None:
        super().__init__()
        if not parameters:
            raise ConfigError(
                "ConjugateGradientOptimizer has no parameters that require gradients."
            )
        self._weights = parameters
        self.backend = get_backend("torch", str(parameters[0].device))

    def named_variables(self, trainable_only: bool = False) -> dict[str, torch.Tensor]:
        """Empty unless `trainable_only`, so that `TrustRegion` finds no running statistics."""
        return {str(i): each for i, each in enumerate(self._weights)} if trainable_only else {}

    def get_param_values(self) -> np.ndarray:
        return self.backend.numpy(parameters_to_vector(self._weights).detach())

    def set_param_values(self, values: np.ndarray) -> None:
        parts = np.split(
            values, np.cumsum([each.numel() for each in self._weights[:-1]], dtype=int)
        )
        for weight, part in zip(self._weights, parts, strict=True):
            self.backend.assign(weight, part.reshape(tuple(weight.shape)).astype(np.float32))
