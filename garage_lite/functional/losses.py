"""Losses and targets, on the tensors of any back end."""

import numpy as np

from garage_lite.core import Backend, Tensor
from garage_lite.functional.shapes import check_same_shape


def clipped_surrogate_loss(
    backend: Backend, *, ratios: Tensor, advantages: Tensor, clip_range: Tensor
) -> Tensor:
    """PPO's policy loss (Schulman et al. 2017, arXiv:1707.06347, equation 7).

    With the ratios r = π(a|s) / π_old(a|s), the advantages A and ε = `clip_range`,

        loss = -mean(min(r A, clip(r, 1 - ε, 1 + ε) A))
    """
    check_same_shape(ratios=ratios, advantages=advantages)
    clipped = backend.clip(ratios, 1 - clip_range, 1 + clip_range)
    return -backend.mean(backend.minimum(ratios * advantages, clipped * advantages))


def weighted_mean(backend: Backend, losses: Tensor, weights: Tensor | None) -> Tensor:
    """`mean(weights * losses)`, or `mean(losses)` if there are no weights.

    The weights are importance weights, as in prioritised replay. They are not normalised here.
    """
    if weights is None:
        return backend.mean(losses)
    check_same_shape(losses=losses, weights=weights)
    return backend.mean(losses * weights)


def policy_gradient_loss(backend: Backend, *, log_probs: Tensor, advantages: Tensor) -> Tensor:
    """The loss whose gradient is minus the policy gradient (REINFORCE; Williams 1992).

    With the advantages A,

        loss = -mean(log π(a|s) A)
    """
    check_same_shape(log_probs=log_probs, advantages=advantages)
    return -backend.mean(log_probs * advantages)


def mean_squared_error(
    backend: Backend, *, predictions: Tensor, targets: Tensor, weights: Tensor | None = None
) -> Tensor:
    """`mean(weights * (predictions - targets)²)`. The weights are 1 by default."""
    check_same_shape(predictions=predictions, targets=targets)
    return weighted_mean(backend, backend.square(predictions - targets), weights)


def huber(backend: Backend, errors: Tensor, delta: float = 1.0) -> Tensor:
    """The Huber function of each error e (Huber 1964), which grows only linearly far from 0.

    It is quadratic up to δ = `delta`:

        huber(e) = e² / 2           if |e| ≤ δ
                   δ (|e| - δ / 2)  otherwise
    """
    slopes = backend.clip(errors, -delta, delta)
    return slopes * (errors - 0.5 * slopes)


def huber_loss(
    backend: Backend,
    *,
    predictions: Tensor,
    targets: Tensor,
    delta: float = 1.0,
    weights: Tensor | None = None,
) -> Tensor:
    """The mean Huber loss (Huber 1964), which large errors sway less than a squared error.

    With e = `predictions - targets` and δ = `delta`,

        loss = mean(weights * (e² / 2 if |e| ≤ δ, and else δ (|e| - δ / 2)))
    """
    check_same_shape(predictions=predictions, targets=targets)
    return weighted_mean(backend, huber(backend, predictions - targets, delta), weights)


def quantile_huber_losses(backend: Backend, *, quantiles: Tensor, targets: Tensor) -> Tensor:
    """Each row's quantile regression loss (Dabney et al. 2018, arXiv:1710.10044, Algorithm 1).

    With the errors u_ij = target_j - quantile_i, the levels τ_i = (i + 1/2) / k, and κ = 1,

        loss = Σ_i mean_j(|τ_i - 1[u_ij < 0]| huber(u_ij))

    Args:
        quantiles: Shape (n, k): the predicted quantiles of the return, at the levels τ.
        targets: Shape (n, m): equally likely returns.
    """
    check_same_shape(quantiles=quantiles[..., :1], targets=targets[..., :1])
    k = quantiles.shape[-1]
    levels = backend.tensor((np.arange(k)[:, None] + 0.5) / k)
    errors = targets[:, None, :] - quantiles[:, :, None]
    asymmetry = backend.where(errors < 0, 1 - levels, levels)
    return backend.sum(asymmetry * huber(backend, errors), (1, 2)) / targets.shape[-1]


def project_onto_atoms(
    backend: Backend, *, probs: Tensor, rewards: Tensor, discounts: Tensor, atoms: np.ndarray
) -> Tensor:
    """C51's target: the distribution of `rewards + discounts * z`, on evenly spaced atoms.

    This is equation 7 of Bellemare et al. 2017, arXiv:1707.06887. With atoms z_j that are Δz apart,
    each shifted atom shares its probability p_j between its two neighbours:

        target_i = Σ_j p_j max(0, 1 - |clip(r + discount z_j, z_min, z_max) - z_i| / Δz)

    Args:
        probs: Shape (n, atoms): the distribution p of the next state's return.
    """
    check_same_shape(rewards=rewards, discounts=discounts, probs=probs[:, 0])
    support = backend.tensor(atoms)
    moved = rewards[:, None] + discounts[:, None] * support
    moved = backend.clip(moved, float(atoms[0]), float(atoms[-1]))
    distances = backend.abs(moved[:, None, :] - support[:, None]) / float(atoms[1] - atoms[0])
    return (backend.maximum(1 - distances, 0.0) @ probs[:, :, None])[:, :, 0]


def bootstrapped_targets(
    backend: Backend, *, rewards: Tensor, discounts: Tensor, next_values: Tensor
) -> Tensor:
    """The temporal-difference targets `rewards + discounts * next_values` (Sutton 1988).

    No gradient flows through them.
    """
    check_same_shape(rewards=rewards, discounts=discounts, next_values=next_values)
    return backend.stop_gradient(rewards + discounts * next_values)


def q_learning_targets(
    backend: Backend,
    *,
    rewards: Tensor,
    discounts: Tensor,
    next_values: Tensor,
    selector_values: Tensor | None = None,
) -> Tensor:
    """The reward plus the discounted value of the best next action, without gradient.

    DQN (Mnih et al. 2015) takes the first form. With `selector_values` it is the second, double DQN
    (van Hasselt et al. 2016, arXiv:1509.06461):

        target = r + discount * max_a Q_target(s', a)
        target = r + discount * Q_target(s', argmax_a Q(s', a))

    Args:
        discounts: 0 after a terminal step, but not after a time limit.
        next_values: Q_target(s', a) for each action a, from the target network.
        selector_values: Q(s', a) for each action a, from the network that is being trained.
    """
    if selector_values is None:
        best = backend.max(next_values, axis=-1)
    else:
        check_same_shape(next_values=next_values, selector_values=selector_values)
        best = backend.pick(next_values, backend.argmax(selector_values))
    return bootstrapped_targets(backend, rewards=rewards, discounts=discounts, next_values=best)


def standardize(backend: Backend, x: Tensor) -> Tensor:
    """`(x - mean(x)) / (std(x) + 1e-8)`, where std has no Bessel's correction."""
    centred = x - backend.mean(x)
    return centred / (backend.sqrt(backend.mean(backend.square(centred))) + 1e-8)
