"""The random actions of a value-based policy's `eval_epsilon`, and how training leaves them out."""

import contextlib
import contextvars
from collections.abc import Iterator

import numpy as np

from garage_lite.core import EnvSpec
from garage_lite.core.action_masks import MaskLayout, has_action_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.tree import Tree

# This cannot be an argument, since a user's `get_actions` would not pass it on.
_is_off = contextvars.ContextVar("eval_epsilon_is_off", default=False)


@contextlib.contextmanager
def without_eval_epsilon() -> Iterator[None]:
    """A scope in which `eval_epsilon` is 0, for when an `Exploration` adds the random actions."""
    token = _is_off.set(True)
    try:
        yield
    finally:
        _is_off.reset(token)


def epsilon_in_effect(eval_epsilon: float) -> float:
    return 0.0 if _is_off.get() else eval_epsilon


def with_random_actions(
    actions: np.ndarray, epsilon: float, spec: EnvSpec, observations: Tree, rng: np.random.Generator
) -> np.ndarray:
    """Replace each action, with the chance `epsilon`, by a uniformly random legal one."""
    is_replaced = rng.random(len(actions)) < epsilon
    if not is_replaced.any():
        return actions
    layout = MaskLayout(spec.action_space)
    masks = np.ones((len(actions), layout.size), bool)
    if has_action_mask(spec):
        masks = np.asarray(observations[ACTION_MASK]) > 0
        masks |= ~masks.any(axis=1, keepdims=True)  # A mask of all zeros allows every action.
    return np.where(is_replaced, layout.sample(masks, rng), actions)
