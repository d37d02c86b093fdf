"""Reads the one-hot id that a `MultiTaskEnv` adds to its observations."""

from collections.abc import Mapping

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, Tensor
from garage_lite.core.tree import Tree

#: The key of the one-hot id in Dict observations, and of the task's number in infos.
TASK_ID = "task_id"

# `ObserveActionMask` puts what it wraps under this key.
_INNER = "observation"
_ADVICE = "Use MultiTaskEnv(envs, one_hot=True), and wrap its envs, not it, to change observations."


def task_one_hots(observations: Tree, n_tasks: int) -> Tensor:
    """The ids in arrays or tensors with any leading axes, of shape (..., n_tasks)."""
    while isinstance(observations, Mapping):
        observations = observations[TASK_ID if TASK_ID in observations else _INNER]
    return observations[..., -n_tasks:]


def task_numbers(observations: Tree, n_tasks: int) -> np.ndarray:
    """The task of each observation in arrays. It raises if an id is not one-hot."""
    ids = task_one_hots(observations, n_tasks)
    numbers: np.ndarray = ids.argmax(-1)
    if not np.array_equal(ids, np.eye(n_tasks)[numbers]):
        raise ConfigError(
            f"An observation has no one-hot id of n_tasks={n_tasks} tasks. Check n_tasks. {_ADVICE}"
        )
    return numbers


def check_has_task_id(owner: str, space: object, n_tasks: int) -> None:
    """Raise unless the observations of this space have room for the id."""
    part, has_own_key = space, False
    while isinstance(part, spaces.Dict) and not has_own_key:
        has_own_key = TASK_ID in part.spaces
        part = part.spaces.get(TASK_ID if has_own_key else _INNER)
    size = part.shape[0] if isinstance(part, spaces.Box) and len(part.shape) == 1 else 0
    has_room = size == n_tasks if has_own_key else size >= n_tasks
    if not has_room:
        raise ConfigError(
            f"{owner} needs the one-hot id of n_tasks={n_tasks} tasks in each observation, but "
            f"they are of {space}. {_ADVICE}"
        )
