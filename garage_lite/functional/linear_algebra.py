"""Solving linear systems whose matrix is known only by its products."""

from collections.abc import Callable

import numpy as np


def conjugate_gradient(
    multiply: Callable[[np.ndarray], np.ndarray], target: np.ndarray, *, n_iterations: int = 10
) -> np.ndarray:
    """Approximately solve `A x = target` for a positive definite A, given `multiply(v) = A v`.

    This is the method of Hestenes and Stiefel 1952. TRPO uses it to find the natural gradient
    without forming the Fisher matrix. It stops early once the residual is tiny, or if A turns out
    not to be positive definite.
    """
    residual = np.array(target, np.float64)
    solution = np.zeros_like(residual)
    direction = residual.copy()
    error = start = residual @ residual
    for _ in range(n_iterations):
        if error <= 1e-12 * start:
            break
        product = multiply(direction)
        curvature = direction @ product
        if curvature <= 0:
            break
        solution += error / curvature * direction
        residual -= error / curvature * product
        error, previous = residual @ residual, error
        direction = residual + error / previous * direction
    return solution
