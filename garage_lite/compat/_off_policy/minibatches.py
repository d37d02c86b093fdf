"""Draws the core's minibatches from a buffer with garage's methods."""

import numpy as np

from garage_lite import spaces
from garage_lite.compat.replay_buffer._paths import Path
from garage_lite.compat.replay_buffer.path_buffer import PathBuffer
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer import Transitions

#: Maps each key that `add_episode_batch` stores to the key that garage's SAC stores instead.
SAC_KEYS = {
    "observations": "observation",
    "actions": "action",
    "rewards": "reward",
    "next_observations": "next_observation",
    "terminals": "terminal",
}


def draw_transitions(
    buffer: PathBuffer, spec: EnvSpec, n_minibatches: int, size: int, discount: float
) -> Transitions:
    """Draw minibatches, as arrays of shape (n_minibatches, size, ...).

    If a user's buffer has a sampling method of its own, that is called once for each minibatch.
    """
    if _has_own_method(buffer, "sample_transitions"):
        rows = tree.concatenate([buffer.sample_transitions(size) for _ in range(n_minibatches)])
    elif _has_own_method(buffer, "sample_timesteps"):
        batches = [buffer.sample_timesteps(size) for _ in range(n_minibatches)]
        rows = {key: np.concatenate([getattr(each, key) for each in batches]) for key in SAC_KEYS}
    else:
        rows = buffer.sample_transitions(n_minibatches * size)
    transitions = Transitions(
        observations=_unflattened(spec.observation_space, _column(rows, "observations")),
        actions=_unflattened(spec.action_space, _column(rows, "actions")),
        rewards=_column(rows, "rewards").ravel().astype(np.float32),
        discounts=np.float32(discount) * (_column(rows, "terminals").ravel() == 0),
        next_observations=_unflattened(spec.observation_space, _column(rows, "next_observations")),
    )
    return tree.map_leaves(lambda a: a.reshape(n_minibatches, size, *a.shape[1:]), transitions)


def _has_own_method(buffer: object, method: str) -> bool:
    """Whether the buffer has this method, and it is not `PathBuffer`'s."""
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


def _unflattened(space: spaces.Space, rows: np.ndarray) -> Tree:
    """The core's batch for flattened rows, back in the space's dtypes."""
    return tree.map_leaves(
        lambda values, zero: values.astype(zero.dtype, copy=False), space.batch(rows), space.zeros()
    )
