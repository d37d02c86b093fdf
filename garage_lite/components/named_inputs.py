"""Adds a named vector to a batch of observations, or removes the task id from one.

The batches may hold arrays or tensors. `envs.tasks.extra_input` does a similar job for an env's
single observations, but appends the vector to a flat box, where this always uses a Dict.
"""

from collections.abc import Mapping
from typing import Any

from garage_lite import spaces
from garage_lite.core import ConfigError, Tensor
from garage_lite.core.tree import Tree
from garage_lite.envs.tasks.extra_input import is_flat_box
from garage_lite.envs.tasks.task_ids import TASK_ID, check_has_task_id

_OBSERVATION = "observation"


def space_with(space: spaces.Space, key: str, extra: spaces.Space) -> spaces.Dict:
    """The space with `extra` under `key`.

    A Dict gains the key, and so keeps its action mask. Any other space becomes the part
    "observation" of a new Dict.
    """
    if not isinstance(space, spaces.Dict):
        return spaces.Dict({_OBSERVATION: space, key: extra})
    if key in space.spaces:
        raise ConfigError(f"The observations have a {key!r} already: rename it.")
    return spaces.Dict({**space.spaces, key: extra})


def with_input(space: spaces.Space, observations: Tree, key: str, values: Tensor) -> Tree:
    """Add `values` to observations of `space`, so that they fit what `space_with` gave."""
    return {**as_dict(space, observations), key: values}


def as_dict(space: spaces.Space, observations: Tree) -> Mapping[str, Tree]:
    """Observations of `space` as the dict to which `with_input` adds a key."""
    return observations if isinstance(space, spaces.Dict) else {_OBSERVATION: observations}


def without_input(space: spaces.Space, joined: Tree) -> Tree:
    """The reverse of `with_input`."""
    if isinstance(space, spaces.Dict):
        return {key: joined[key] for key in space.spaces}
    return joined[_OBSERVATION]


def space_without_id(owner: str, space: spaces.Space, n_tasks: int) -> spaces.Space:
    """The observation space of the tasks' own envs, given that of a one-hot `MultiTaskEnv`."""
    check_has_task_id(owner, space, n_tasks)
    if isinstance(space, spaces.Box):  # The id is the end of the vector.
        if space.flat_dim == n_tasks:
            raise ConfigError(f"{space} has room for nothing but the id: check n_tasks={n_tasks}.")
        return spaces.Box(space.low[:-n_tasks], space.high[:-n_tasks], dtype=space.dtype)
    parts = dict(space.spaces)
    if parts.pop(TASK_ID, None) is None:  # A wrapper has added an action mask around the id.
        inner = space_without_id(owner, parts[_OBSERVATION], n_tasks)
        return spaces.Dict({**parts, _OBSERVATION: inner})
    # A flat box would have had the id appended, so a Dict around one must be the env's own.
    is_wrapped = parts.keys() == {_OBSERVATION} and not is_flat_box(parts[_OBSERVATION])
    return parts[_OBSERVATION] if is_wrapped else spaces.Dict(parts)


def without_id(bare_space: Any, observations: Tree, n_tasks: int) -> Tree:
    """Remove the task id from observations. `bare_space` is what `space_without_id` gave."""
    if not isinstance(observations, Mapping):
        return observations[..., :-n_tasks]
    if TASK_ID in observations:
        return without_input(bare_space, observations)
    inner = without_id(bare_space[_OBSERVATION], observations[_OBSERVATION], n_tasks)
    return {**observations, _OBSERVATION: inner}
