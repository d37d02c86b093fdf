"""Solves the dual problem of REPS, for the weights of a batch's steps."""

import math
from typing import NamedTuple

import numpy as np

from garage_lite.core import NonFiniteError
from garage_lite.core.errors import warn_caller

#: Relative sizes below this are taken for rounding, since observations and values are float32.
_ROUNDING = 1e-6
#: The lower bound on η, in standard deviations of the rewards. η ends up at this bound if even the
#: greediest weights are within `max_kl`.
_LEAST_TEMPERATURE = 1e-2


class Solution(NamedTuple):
    """The weights, their temperature η, and their KL divergence from weights of 1."""

    weights: np.ndarray
    temperature: float
    kl: float


def solve_dual(rewards: np.ndarray, changes: np.ndarray, max_kl: float) -> Solution:
    """The weights w that maximise mean(w r), where mean(w Δ) = mean(Δ) and their KL <= max_kl.

    The weights need not average 1, because a policy with longer episodes takes more steps. So the
    KL divergence is the one for unnormalised measures, mean(w log w - w + 1). Weights of 1 meet
    both constraints, so there is always a solution.

    Args:
        rewards: r, of shape (steps,).
        changes: Δ, of shape (steps, features).
    """
    from scipy import optimize, special  # Importing them is slow, and only REPS needs them.

    if not (np.isfinite(rewards).all() and np.isfinite(changes).all()):
        raise NonFiniteError(
            "REPS got rewards, values or features that are not finite. Try a lower lr, or scale "
            "down the env's rewards and observations."
        )
    # Solve an equivalent problem that is better conditioned. Its features are orthonormal, and its
    # rewards are the residuals of a regression on them, scaled to a root mean square of 1.
    n_steps = len(rewards)
    basis = _orthonormal_basis(changes)
    if basis.shape[1] == n_steps:
        warn_caller(
            "REPS has as many independent features as steps, so every weight is 1 and the policy "
            "cannot improve. Raise batch_size, or override features to give fewer."
        )
    residuals = rewards - basis @ (basis.T @ rewards) / n_steps
    spread = float(np.linalg.norm(residuals)) / math.sqrt(n_steps)
    if not max_kl or spread <= _ROUNDING * np.abs(rewards).max():
        return Solution(np.ones(n_steps), 0.0, 0.0)
    residuals = residuals / spread
    mean_change = basis.mean(0)
    # One weight above exp(cap) would break the limit alone. Beyond it, exp goes on as a straight
    # line, which leaves the minimum where it is and keeps the search from overflowing.
    cap = math.log(math.e**2 + n_steps * max_kl)

    def log_weights(point: np.ndarray) -> np.ndarray:
        return (residuals + basis @ point[1:]) / point[0]

    def dual_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        temperature, v = point[0], point[1:]
        exponents = log_weights(point)
        slopes = np.exp(np.minimum(exponents, cap))
        mass = np.mean(slopes * (1 + np.maximum(exponents - cap, 0)))
        dual = temperature * (max_kl + mass - 1) - v @ mean_change
        kl = np.mean(slopes * exponents) - mass + 1
        return dual, np.append(max_kl - kl, slopes @ basis / n_steps - mean_change)

    start = np.zeros(1 + basis.shape[1])
    start[0] = max(1 / math.sqrt(2 * max_kl), _LEAST_TEMPERATURE)  # Exact as max_kl goes to 0.
    best = optimize.minimize(
        dual_and_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(_LEAST_TEMPERATURE, None), *[(None, None)] * basis.shape[1]],
        options={"ftol": 1e-14, "gtol": 1e-9, "maxiter": 1000},
    ).x
    weights = np.exp(np.minimum(log_weights(best), cap))
    return Solution(weights, float(best[0]) * spread, float(special.kl_div(weights, 1.0).mean()))


def _orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    """Orthogonal columns, each with a mean square of 1, that span the same space as these."""
    norms = np.linalg.norm(columns, axis=0)
    basis, sizes, _ = np.linalg.svd(columns[:, norms > 0] / norms[norms > 0], full_matrices=False)
    return basis[:, sizes > _ROUNDING * sizes.max(initial=0)] * math.sqrt(len(columns))
