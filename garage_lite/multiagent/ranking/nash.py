"""Nash averaging (Balduzzi et al. 2018): ratings that copies of an agent cannot inflate."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize, special

from garage_lite.core import ConfigError

#: A win rate of 0 or 1 has infinite log-odds, so win rates are kept this far from both.
_SMALLEST_WIN_RATE = 1e-6
#: How far a matrix may be from antisymmetry. It allows for rounding to three decimal places.
_ROUNDING = 2e-3
_EXACT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
#: These are tried in turn, because the most exact solver can fail on a nearly degenerate matrix.
_SOLVERS = (("highs-ds", _EXACT), ("highs-ipm", _EXACT), ("highs-ds", None))


def compute_nash_averaging(
    matrix: ArrayLike, perform_logodds_transformation: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The equilibrium of the highest entropy, and each agent's payoff against it.

    The best agents are rated 0, and the others lower.

    Args:
        matrix: An antisymmetric matrix of what the row's agent gains against the column's. It may
            hold win rates instead, which count by how far they are above a half.
        perform_logodds_transformation: Rate by the log-odds of the win rates instead.
    """
    payoffs = _square(matrix)
    if perform_logodds_transformation:
        rates = np.clip(as_win_rates(payoffs), _SMALLEST_WIN_RATE, 1 - _SMALLEST_WIN_RATE)
        payoffs = special.logit(rates)
    elif np.abs(payoffs + payoffs.T).max() > _ROUNDING * np.abs(payoffs).max():
        payoffs = as_win_rates(payoffs, "antisymmetric or hold win rates")
    payoffs = (payoffs - payoffs.T) / 2
    equilibrium = _maximum_entropy_equilibrium(payoffs / (np.abs(payoffs).max() or 1))
    return equilibrium, payoffs @ equilibrium


def as_win_rates(matrix: ArrayLike, expected: str = "made of win rates") -> np.ndarray:
    """A checked copy of a win-rate matrix, with its diagonal set to 0.5."""
    rates = _square(matrix)
    np.fill_diagonal(rates, 0.5)
    is_wrong = (np.abs(rates + rates.T - 1) > _ROUNDING) | (rates < 0) | (rates > 1)
    if is_wrong.any():
        i, j = np.argwhere(is_wrong)[0]
        raise ConfigError(
            f"The matrix must be {expected}, which lie from 0 to 1 and add up to 1 for each pair, "
            f"but [{i}, {j}] is {rates[i, j]:g} and [{j}, {i}] is {rates[j, i]:g}."
        )
    return rates


def _square(matrix: ArrayLike) -> np.ndarray:
    try:
        array = np.array(matrix, np.float64)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The matrix must be a square of numbers: {error}") from None
    if array.ndim != 2 or not 0 < array.shape[0] == array.shape[1]:
        raise ConfigError(f"The matrix must be square and not empty, not of shape {array.shape}.")
    if not np.isfinite(array).all():
        i, j = np.argwhere(~np.isfinite(array))[0]
        raise ConfigError(
            f"The matrix has {array[i, j]} at [{i}, {j}]: give a number for each pair."
        )
    return array


def _maximum_entropy_equilibrium(payoffs: np.ndarray) -> np.ndarray:
    """The equilibria are the distributions p with A p <= 0, which is a convex set."""
    inner = _strictly_complementary_equilibrium(payoffs)
    is_played = inner > -payoffs @ inner
    # In every equilibrium the played agents score 0, so the others lie in these directions.
    equalities = np.vstack([payoffs[is_played][:, is_played], np.ones(is_played.sum())])
    directions = linalg.null_space(equalities, rcond=1e-12)
    played = inner[is_played]
    if directions.size:
        played = _raise_entropy(played, directions, payoffs[~is_played][:, is_played])
    equilibrium = np.zeros(len(payoffs))
    equilibrium[is_played] = np.maximum(played, 0)
    return np.asarray(equilibrium / equilibrium.sum())


def _strictly_complementary_equilibrium(payoffs: np.ndarray) -> np.ndarray:
    """An equilibrium in which each agent is either played or scores below 0.

    Tucker showed that one exists. It plays every agent that any equilibrium plays. The linear
    program maximises its last variable, which is the least margin by which that condition holds.
    """
    n = len(payoffs)
    for method, options in _SOLVERS:
        result = optimize.linprog(
            c=[0] * n + [-1],
            A_ub=np.block([[payoffs, np.zeros((n, 1))], [payoffs - np.eye(n), np.ones((n, 1))]]),
            b_ub=np.zeros(2 * n),
            A_eq=[[1] * n + [0]],
            b_eq=[1],
            method=method,
            options=options,
        )
        if result.success:
            return np.asarray(result.x[:n])
    raise ArithmeticError(f"SciPy found no equilibrium of this matrix: {result.message}")


def _raise_entropy(start: np.ndarray, directions: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Maximise entropy along `directions`, with no probability below 0 and no rival above 0."""

    def negative_entropy(shift: np.ndarray) -> tuple[float, np.ndarray]:
        logs = np.log(np.maximum(p := start + directions @ shift, 1e-30))
        return float(np.maximum(p, 0) @ logs), directions.T @ logs

    limits = np.vstack([np.eye(len(start)), -rivals])
    result = optimize.minimize(
        negative_entropy,
        np.zeros(directions.shape[1]),
        jac=True,
        method="SLSQP",
        constraints=optimize.LinearConstraint(limits @ directions, lb=-limits @ start),
        options={"ftol": 1e-15, "maxiter": 1000},
    )
    return np.asarray(start + directions @ result.x)
