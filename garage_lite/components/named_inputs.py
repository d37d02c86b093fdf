"""Adds a named vector to batches of observations, or takes a task id out. Tensors serve too."""

from collections.abc import Mapping
from typing import Any

from garage_lite import spaces
from garage_lite.core import ConfigError, Tensor
from garage_lite.core.tree import Tree
from garage_lite.envs.tasks.extra_input import is_flat_box
from garage_lite.envs.tasks.task_ids import TASK_ID, check_has_task_id

_OBSERVATION = "observation"


def space_with(space: Any, key: str, extra: spaces.Space) -> spaces.Dict:
    """A Dict gains the key, and so keeps its action mask. Anything else goes into a Dict."""
    if not isinstance(space, spaces.Dict):
        return spaces.Dict({_OBSERVATION: space, key: extra})
    if key in space.spaces:
        raise ConfigError(f"The observations have a {key!r} already: rename it.")
    return spaces.Dict({**space.spaces, key: extra})


def with_input(space: Any, observations: Tree, key: str, values: Tensor) -> Tree:
    """Observations of `space`, as those of `space_with`."""
    parts = observations if isinstance(space, spaces.Dict) else {_OBSERVATION: observations}
    return {**parts, key: values}


def without_input(space: Any, joined: Tree) -> Tree:
    """The reverse of `with_input`."""
    if isinstance(space, spaces.Dict):
        return {key: joined[key] for key in space.spaces}
    return joined[_OBSERVATION]


def space_without_id(owner: str, space: Any, n_tasks: int) -> Any:
    """The tasks' own observation space, from that of a `MultiTaskEnv` with one-hot ids."""
    check_has_task_id(owner, space, n_tasks)
    if not isinstance(space, spaces.Dict):
        if space.flat_dim == n_tasks:
            raise ConfigError(f"{space} has room for nothing but the id: check n_tasks={n_tasks}.")
        return spaces.Box(space.low[:-n_tasks], space.high[:-n_tasks], dtype=space.dtype)
    parts = {key: part for key, part in space.spaces.items() if key != TASK_ID}
    if TASK_ID not in space.spaces:  # A wrapper has added an action mask.
        inner = space_without_id(owner, parts[_OBSERVATION], n_tasks)
        return spaces.Dict({**parts, _OBSERVATION: inner})
    # A flat box would have grown by the id, so a Dict around one is the env's own.
    is_wrapped = parts.keys() == {_OBSERVATION} and not is_flat_box(parts[_OBSERVATION])
    return parts[_OBSERVATION] if is_wrapped else spaces.Dict(parts)


def without_id(bare_space: Any, observations: Tree, n_tasks: int) -> Tree:
    """The observations of `bare_space`, which `space_without_id` gave."""
    if not isinstance(observations, Mapping):
        return observations[..., :-n_tasks]
    if TASK_ID in observations:
        return without_input(bare_space, observations)
    inner = without_id(bare_space[_OBSERVATION], observations[_OBSERVATION], n_tasks)
    return {**observations, _OBSERVATION: inner}
