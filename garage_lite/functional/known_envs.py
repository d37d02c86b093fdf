"""Rewards and terminations of Gymnasium's control tasks, with their default arguments.

Each function takes a back end, observations, actions and next observations, with any leading axes.
MuJoCo rewards the distance covered, which is not observed. It is estimated from the speeds before
and after the step: docs/model-based.md says how closely.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, NotRequired, TypeAlias, TypedDict, Unpack

from garage_lite.core import Backend, Tensor

TransitionFunction: TypeAlias = Callable[[Backend, Tensor, Tensor, Tensor], Tensor]


class KnownEnv(NamedTuple):
    """An env's sizes, and the functions that give the reward and the termination of a step."""

    observation_size: int
    action_size: int
    reward: TransitionFunction
    terminal: TransitionFunction


def _never(b: Backend, before: Tensor, actions: Tensor, after: Tensor) -> Tensor:
    return b.zeros_like(after[..., 0]) > 0


def _pendulum_reward(b: Backend, before: Tensor, actions: Tensor, after: Tensor) -> Tensor:
    angle, speed = b.atan2(before[..., 1], before[..., 0]), before[..., 2]
    return -(b.square(angle) + 0.1 * b.square(speed) + 0.001 * b.square(actions[..., 0]))


def _hopper_falls(b: Backend, before: Tensor, actions: Tensor, after: Tensor) -> Tensor:
    height, angle = after[..., 0], after[..., 1]
    return (height <= 0.7) | (b.abs(angle) >= 0.2) | (b.max(b.abs(after[..., 1:]), -1) >= 100)


def _walker_falls(b: Backend, before: Tensor, actions: Tensor, after: Tensor) -> Tensor:
    height, angle = after[..., 0], after[..., 1]
    return (height <= 0.8) | (height >= 2.0) | (b.abs(angle) >= 1.0)


def _ant_falls(b: Backend, before: Tensor, actions: Tensor, after: Tensor) -> Tensor:
    return (after[..., 0] < 0.2) | (after[..., 0] > 1.0)


def _running_reward(
    b: Backend,
    before: Tensor,
    actions: Tensor,
    after: Tensor,
    *,
    speed_index: int,
    effort_weight: float,
    falls: TransitionFunction | None = None,
    contact_weight: float = 0.0,
) -> Tensor:
    """Forward speed, plus 1 while upright, minus the costs of effort and of contact forces."""
    speed = (before[..., speed_index] + after[..., speed_index]) / 2
    reward = speed - effort_weight * b.sum(b.square(actions), -1)
    if falls is not None:
        reward = reward + b.to_float(~falls(b, before, actions, after))
    if contact_weight:
        reward = reward - contact_weight * b.sum(b.square(after[..., 27:]), -1)
    return reward


class _RewardTerms(TypedDict):
    speed_index: int
    effort_weight: float
    contact_weight: NotRequired[float]


def _running_env(
    observation_size: int,
    action_size: int,
    falls: TransitionFunction | None,
    **terms: Unpack[_RewardTerms],
) -> KnownEnv:
    reward = functools.partial(_running_reward, falls=falls, **terms)
    return KnownEnv(observation_size, action_size, reward, falls or _never)


KNOWN_ENVS = {
    "Pendulum-v1": KnownEnv(3, 1, _pendulum_reward, _never),
    "HalfCheetah-v5": _running_env(17, 6, None, speed_index=8, effort_weight=0.1),
    "Hopper-v5": _running_env(11, 3, _hopper_falls, speed_index=5, effort_weight=1e-3),
    "Walker2d-v5": _running_env(17, 6, _walker_falls, speed_index=8, effort_weight=1e-3),
    "Ant-v5": _running_env(
        105, 8, _ant_falls, speed_index=13, effort_weight=0.5, contact_weight=5e-4
    ),
}
