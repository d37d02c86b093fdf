"""Solving linear systems whose matrix is known only by its products."""

from collections.abc import Callable

import numpy as np


def conjugate_gradient(
    multiply: Callable[[np.ndarray], np.ndarray], target: np.ndarray, *, n_iterations: int = 10
) -> np.ndarray:
    """Approximately solve `A x = target` for a positive definite A, given `multiply(v) = A v`."""
    residual = np.array(target, np.float64)
    solution, direction = np.zeros_like(residual), residual.copy()
    error = start = residual @ residual
    for _ in range(n_iterations):
        if error <= 1e-12 * start:
            break
        product = multiply(direction)
        if (curvature := direction @ product) <= 0:
            break
        solution += error / curvature * direction
        residual -= error / curvature * product
        error, previous = residual @ residual, error
        direction = residual + error / previous * direction
    return solution
