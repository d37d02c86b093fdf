"""Full-batch minimisation by L-BFGS, with or without a bound on how far a network may move."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from garage_lite.components.component import Component
from garage_lite.core import Tensor
from garage_lite.core.tree import Tree


class Outcome(NamedTuple):
    """The loss and the divergence at some weights."""

    loss: float
    divergence: float


class Progress(NamedTuple):
    """The loss and the divergence before and after a minimisation."""

    before: Outcome
    after: Outcome


class LBFGS:
    """Minimises a loss over a component's trainable weights. It keeps no state between calls.

    Args:
        measure: A function from a batch to two scalars: the loss, and a divergence from the network
            as it was, such as the KL. Without a bound, the divergence is only reported. The
            function is compiled.
    """

    def __init__(self, component: Component, measure: Callable[..., tuple[Tensor, Tensor]]) -> None:
        self._component = component
        self._measure = measure
        self._compiled_measure = component.backend.compile_any_rows(measure)
        self._compiled_gradient = component.backend.compile_any_rows(self._objective_and_gradient)

    def measure(self, *batch: Tree) -> Outcome:
        """The loss and the divergence at the present weights."""
        return Outcome(*map(float, self._component.backend.arrays(self._compiled_measure(*batch))))

    def minimize(
        self,
        *batch: Tree,
        max_iterations: int = 20,
        max_divergence: float | None = None,
        max_attempts: int = 10,
    ) -> Progress:
        """Leave the best weights that were found in the component.

        With `max_divergence` it minimises loss + penalty * divergence, for up to `max_attempts`
        penalties. If none of them keeps within the bound, the weights stay as they were.
        """
        component = self._component
        batch = component.backend.tensors(batch)
        start = best_weights = component.get_param_values()
        before = best = self.measure(*batch)
        # For a gradient of length 1 in the KL's metric, this penalty just meets the bound.
        penalty = 0.0 if max_divergence is None else 1 / math.sqrt(2 * max_divergence)
        last_within = -math.inf
        for _ in range(max_attempts if start.size else 0):
            self._descend(start, batch, penalty, max_iterations)
            reached = self.measure(*batch)
            is_within = max_divergence is None or reached.divergence <= max_divergence
            if is_within and reached.loss < best.loss:
                best, best_weights = reached, component.get_param_values()
            if max_divergence is None:
                break
            if is_within:
                is_near_bound = reached.divergence > max_divergence / 2
                # If a lower penalty hardly changed the divergence, the bound is not what limits it.
                if is_near_bound or reached.divergence <= 2 * last_within:
                    break
                last_within = reached.divergence
            # The divergence falls with the square of the penalty. Aim a little inside the bound.
            excess = np.nan_to_num(reached.divergence / (0.75 * max_divergence), nan=np.inf)
            penalty *= math.sqrt(np.clip(excess, 1e-4, 1e4))
        component.set_param_values(best_weights)
        return Progress(before, best)

    def _descend(self, start: np.ndarray, batch: Tree, penalty: float, max_iterations: int) -> None:
        from scipy import optimize  # Importing it is slow, and few runs need it.

        component, b = self._component, self._component.backend
        penalties = np.array([penalty], np.float32)  # Compiled inputs have a first axis.

        def value_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            component.set_param_values(weights)
            value, gradient = b.arrays(self._compiled_gradient(penalties, *batch))
            return float(value), gradient.astype(np.float64)

        options = {"maxiter": max_iterations}
        found = optimize.minimize(
            value_and_gradient, start, method="L-BFGS-B", jac=True, options=options
        )
        component.set_param_values(found.x)

    def _objective_and_gradient(self, penalty: Tensor, *batch: Tree) -> tuple[Tensor, Tensor]:
        b = self._component.backend
        values = []

        def objective() -> Tensor:
            loss, divergence = self._measure(*batch)
            values.append(loss + penalty[0] * divergence)
            return values[-1]

        variables = list(self._component.named_variables(trainable_only=True).values())
        gradients = [b.reshape(each, (-1,)) for each in b.gradients(objective, variables)]
        return b.stop_gradient(values[-1]), b.concat(gradients, 0)
