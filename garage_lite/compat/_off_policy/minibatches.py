"""Draws the core's minibatches from a buffer with garage's methods."""

from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.compat.replay_buffer._paths import Path
from garage_lite.compat.replay_buffer.path_buffer import PathBuffer
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer import Transitions

#: The keys of `add_episode_batch`, each with the one that garage's SAC uses in its place.
SAC_KEYS = {
    "observations": "observation",
    "actions": "action",
    "rewards": "reward",
    "next_observations": "next_observation",
    "terminals": "terminal",
}


def draw_transitions(
    buffer: Any, spec: EnvSpec, n_minibatches: int, size: int, discount: float
) -> Transitions:
    """Arrays of shape (n_minibatches, size, ...).

    Args:
        buffer: A `PathBuffer`, or a user's class with its methods.
    """
    if _is_users(buffer, "sample_transitions"):
        rows = tree.concatenate([buffer.sample_transitions(size) for _ in range(n_minibatches)])
    elif _is_users(buffer, "sample_timesteps"):
        batches = [buffer.sample_timesteps(size) for _ in range(n_minibatches)]
        rows = {key: np.concatenate([getattr(each, key) for each in batches]) for key in SAC_KEYS}
    else:
        rows = buffer.sample_transitions(n_minibatches * size)
    transitions = Transitions(
        observations=_values(spec.observation_space, _column(rows, "observations")),
        actions=_values(spec.action_space, _column(rows, "actions")),
        rewards=_column(rows, "rewards").ravel().astype(np.float32),
        discounts=np.float32(discount) * (_column(rows, "terminals").ravel() == 0),
        next_observations=_values(spec.observation_space, _column(rows, "next_observations")),
    )
    return tree.map_leaves(lambda a: a.reshape(n_minibatches, size, *a.shape[1:]), transitions)


def _is_users(buffer: object, method: str) -> bool:
    built_in = getattr(PathBuffer, method)
    return getattr(type(buffer), method, built_in) is not built_in


def _column(rows: Path, key: str) -> np.ndarray:
    for name in (key, SAC_KEYS[key]):
        if name in rows:
            return rows[name]
    raise ConfigError(
        f"The replay buffer's paths have the keys {list(rows)}, but the algorithm needs "
        f"{key!r} too. Fill it with add_episode_batch."
    )


def _values(space: spaces.Space, rows: np.ndarray) -> Tree:
    """Flattening may have widened the dtypes."""
    return tree.map_leaves(
        lambda values, zero: values.astype(zero.dtype, copy=False), space.batch(rows), space.zeros()
    )
