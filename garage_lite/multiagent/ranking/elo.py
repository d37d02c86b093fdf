"""Elo ratings for a whole matrix of results at once, so that the order of games does not matter."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from garage_lite.core.settings import Count, Real, check
from garage_lite.multiagent.ranking.nash import as_win_rates

_POINTS_PER_LOG_ODDS = 400 / math.log(10)


def compute_elo_ratings(
    winrate_matrix: ArrayLike, *, episodes_per_matchup: int = 1000, mean: float = 1000.0
) -> np.ndarray:
    """The ratings under which the win rates are likeliest. 400 points mean odds of 10 to 1.

    Args:
        episodes_per_matchup: A win rate of 0 or 1 counts as one draw in this many games, which
            keeps the ratings finite.
    """
    floor = 0.5 / max(2, check("episodes_per_matchup", episodes_per_matchup, Count))
    rates = np.clip(as_win_rates(winrate_matrix), floor, 1 - floor)

    def loss(strengths: np.ndarray) -> tuple[float, np.ndarray]:
        gaps = strengths[:, None] - strengths
        surprises = rates * special.expit(-gaps)
        return -np.sum(rates * special.log_expit(gaps)), surprises.sum(0) - surprises.sum(1)

    strengths = optimize.minimize(loss, np.zeros(len(rates)), jac=True, tol=1e-10).x
    centred = _POINTS_PER_LOG_ODDS * (strengths - strengths.mean())
    return np.asarray(check("mean", mean, Real) + centred)
