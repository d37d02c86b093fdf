"""Observations and legal moves, in the form that networks take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.tree import Tree

Legal = Sequence[int] | None
_OBSERVATION = "observation"


def spec_with_mask(observation_space: Any, action_space: Any) -> EnvSpec:
    """`Discrete` actions bring a mask, in the layout of `ObserveActionMask`."""
    spec = EnvSpec(observation_space, action_space)
    if not isinstance(spec.action_space, spaces.Discrete):
        return spec
    mask = spaces.MultiBinary(spec.action_space.flat_dim)
    parts = {_OBSERVATION: spec.observation_space, ACTION_MASK: mask}
    return EnvSpec(spaces.Dict(parts), spec.action_space)


def is_masked(spec: EnvSpec) -> bool:
    keys = getattr(spec.observation_space, "spaces", None)
    has_layout = isinstance(keys, dict) and keys.keys() == {_OBSERVATION, ACTION_MASK}
    return has_layout and isinstance(spec.action_space, spaces.Discrete)


def bare_space(spec: EnvSpec) -> Any:
    space = spec.observation_space
    return space[_OBSERVATION] if is_masked(spec) else space


def masks(action_space: Any, legal: Sequence[Legal]) -> np.ndarray:
    size, start = int(action_space.n), int(action_space.start)
    flags = bytearray(len(legal) * size)
    for row, actions in enumerate(legal):
        offset = row * size - start
        for action in range(start, start + size) if actions is None else actions:
            flags[offset + action] = 1
    return np.ndarray((len(legal), size), np.int8, flags)


def network_input(spec: EnvSpec, observations: Sequence[Any], legal: Sequence[Legal]) -> Tree:
    """A batch for networks of this spec, which may lack the mask or be flat."""
    space = bare_space(spec)
    if isinstance(space, spaces.Box):
        batch = np.array(observations, space.dtype).reshape(len(observations), *space.shape)
    else:
        batch = space.batch(list(observations))
    if not is_masked(spec):
        return batch
    return {ACTION_MASK: masks(spec.action_space, legal), _OBSERVATION: batch}


def check_fits(name: str, built: EnvSpec, task: Any) -> None:
    own, given = bare_space(built), bare_space(task.spec)
    are_boxes = isinstance(own, spaces.Box) and isinstance(given, spaces.Box)
    is_flattened = are_boxes and own.shape == (given.flat_dim,)
    shapes = [tree.map_leaves(np.shape, space.zeros()) for space in (own, given)]
    same_observations = is_flattened or (shapes[0] == shapes[1] and own.flat_dim == given.flat_dim)
    actions, wanted = built.action_space, task.spec.action_space
    are_boxes = isinstance(actions, spaces.Box) and isinstance(wanted, spaces.Box)
    if not (
        same_observations and (actions.shape == wanted.shape if are_boxes else actions == wanted)
    ):
        raise ConfigError(
            f"{name} was built for observations {own} and actions {actions}, but {task.name} has "
            f"{given} and {wanted}. Build it from this task, or from task.spec."
        )
