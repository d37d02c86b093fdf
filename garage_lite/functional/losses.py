"""Losses and targets, on the tensors of any back end."""

from garage_lite.core import Backend, Tensor
from garage_lite.functional.shapes import check_same_shape


def clipped_surrogate_loss(
    backend: Backend, *, ratios: Tensor, advantages: Tensor, clip_range: Tensor
) -> Tensor:
    """Minus PPO's objective (Schulman et al. 2017, equation 7)."""
    check_same_shape(ratios=ratios, advantages=advantages)
    clipped = backend.clip(ratios, 1 - clip_range, 1 + clip_range)
    return -backend.mean(backend.minimum(ratios * advantages, clipped * advantages))


def mean_squared_error(backend: Backend, *, predictions: Tensor, targets: Tensor) -> Tensor:
    check_same_shape(predictions=predictions, targets=targets)
    return backend.mean(backend.square(predictions - targets))


def huber_loss(
    backend: Backend, *, predictions: Tensor, targets: Tensor, delta: float = 1.0
) -> Tensor:
    """The mean of half the squared error up to `delta`, continued as a straight line beyond."""
    check_same_shape(predictions=predictions, targets=targets)
    errors = predictions - targets
    slopes = backend.clip(errors, -delta, delta)
    return backend.mean(slopes * (errors - 0.5 * slopes))


def q_learning_targets(
    backend: Backend,
    *,
    rewards: Tensor,
    discounts: Tensor,
    next_values: Tensor,
    selector_values: Tensor | None = None,
) -> Tensor:
    """The reward plus the discounted value of the best next action, without gradient.

    Args:
        discounts: 0 after a terminal step, but not after a time limit.
        next_values: Each next action's value, by the target network.
        selector_values: For double Q-learning, the online network's values, which then choose
            the action.
    """
    if selector_values is None:
        best = backend.max(next_values, axis=-1)
    else:
        check_same_shape(next_values=next_values, selector_values=selector_values)
        best = backend.pick(next_values, backend.argmax(selector_values))
    check_same_shape(rewards=rewards, discounts=discounts, next_values=best)
    return backend.stop_gradient(rewards + discounts * best)


def standardize(backend: Backend, x: Tensor) -> Tensor:
    """Shift and scale to mean 0 and standard deviation 1, without Bessel's correction."""
    centred = x - backend.mean(x)
    return centred / (backend.sqrt(backend.mean(backend.square(centred))) + 1e-8)
