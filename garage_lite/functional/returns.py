"""Returns and advantages, on NumPy arrays whose first axis is time. GAE also takes torch tensors.

`discounts` is the discount after each step, and 0 after a terminal one. `ends` marks every step
that ends an episode, terminal or cut off, so that nothing flows in from the next episode.
"""

from typing import TypeVar, cast

import numpy as np

from garage_lite.core import Tensor
from garage_lite.core.backend import backend_holding, is_torch_tensor
from garage_lite.functional.shapes import check_same_shape

#: A NumPy array or a torch tensor. The result is of the same kind as the arguments.
_Array = TypeVar("_Array", bound=Tensor)

#: Up to this many envs, Python floats are faster than NumPy rows.
MOST_COLUMNS_IN_PYTHON = 8


def discounted_returns(rewards: np.ndarray, discounts: np.ndarray | float) -> np.ndarray:
    """Each step's return (Sutton and Barto 2018, section 3.3).

    It is computed backwards from the last step, after which nothing is added:

        G_t = r_t + discount_t * G_(t+1)
    """
    if is_torch_tensor(rewards) and is_torch_tensor(discounts):
        return _row_by_row(rewards, discounts)
    rewards = np.asarray(rewards, np.float64)
    if np.ndim(discounts):
        check_same_shape(rewards=rewards, discounts=np.asarray(discounts))
    if rewards[:1].size > MOST_COLUMNS_IN_PYTHON:
        return _row_by_row(rewards, np.broadcast_to(discounts, rewards.shape))
    columns = rewards.reshape(len(rewards), -1).T.tolist()
    factors = np.broadcast_to(discounts, rewards.shape).reshape(len(rewards), -1).T.tolist()
    for column, factor in zip(columns, factors, strict=True):
        for t in range(len(column) - 2, -1, -1):
            column[t] += factor[t] * column[t + 1]
    return np.array(columns).T.reshape(rewards.shape)


def _row_by_row(rewards: Tensor, discounts: Tensor) -> Tensor:
    """`discounted_returns` with one array operation for each time step, for all envs at once."""
    returns = [rewards[-1]]
    for t in range(len(rewards) - 2, -1, -1):
        returns.append(rewards[t] + discounts[t] * returns[-1])
    return backend_holding(rewards).stack(returns[::-1])


def generalized_advantages(
    *,
    rewards: _Array,
    values: _Array,
    next_values: _Array,
    discounts: _Array,
    ends: _Array,
    gae_lambda: float,
) -> _Array:
    """Generalised advantage estimation, or GAE (Schulman et al. 2016, arXiv:1506.02438).

    With λ = `gae_lambda`, and A_(t+1) taken as 0 after an episode's end and after the last row,

        δ_t = r_t + discount_t * V(s_(t+1)) - V(s_t)
        A_t = δ_t + discount_t * λ * A_(t+1)

    Args:
        next_values: V of the observation that each step led to, and never of one from a reset.
    """
    check_same_shape(
        rewards=rewards, values=values, next_values=next_values, discounts=discounts, ends=ends
    )
    errors = rewards + discounts * next_values - values
    factors = backend_holding(errors).where(ends, 0.0, gae_lambda * discounts)
    return cast(_Array, discounted_returns(errors, factors))


def n_step_returns(
    *, rewards: np.ndarray, discounts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rewards' part of an n-step return (Sutton and Barto 2018, section 7.1).

    The arrays have the shape (n, ...), and hold windows of n consecutive steps. A window stops
    early if its episode ends. For a window of m ≤ n steps and a constant discount d,

        G = r_0 + d r_1 + ... + d^(m-1) r_(m-1),  and the full target is G + d^m V(s_m)

    Returns:
        G, the discount d^m for the value that follows, and the number of steps m.
    """
    check_same_shape(rewards=rewards, discounts=discounts, ends=ends)
    within = np.cumsum(ends, axis=0) - ends == 0
    products = np.cumprod(np.where(within, discounts, 1.0), axis=0)
    weights = np.concatenate([np.ones_like(products[:1]), products[:-1]]) * within
    return (weights * rewards).sum(axis=0), products[-1], within.sum(axis=0)
