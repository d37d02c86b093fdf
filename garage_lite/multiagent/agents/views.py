"""Observations and legal moves, in the form that networks take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.tree import Tree
from garage_lite.multiagent.games.legal_moves import Legal, layout_of, masks

_OBSERVATION = "observation"


def spec_with_mask(observation_space: Any, action_space: Any, legal: Legal = None) -> EnvSpec:
    """`Discrete` actions bring a mask, in the layout of `ObserveActionMask`.

    So do actions of several entries if the game lists `legal` moves that its observations lack.
    """
    spec = EnvSpec(observation_space, action_space)
    is_discrete = isinstance(spec.action_space, spaces.Discrete)
    if not is_discrete and (legal is None or _shows_mask(spec.observation_space)):
        return spec
    mask = spaces.MultiBinary(layout_of(spec.action_space).size)
    parts = {_OBSERVATION: spec.observation_space, ACTION_MASK: mask}
    return EnvSpec(spaces.Dict(parts), spec.action_space)


def is_masked(spec: EnvSpec, seen: Any = None) -> bool:
    """Whether the spec adds a mask to what the players see.

    Args:
        seen: The game's observation space, or an observation. For actions of several entries it
            may hold the mask itself, which it is taken to do if this is left out.
    """
    keys = getattr(spec.observation_space, "spaces", None)
    if not (isinstance(keys, dict) and keys.keys() == {_OBSERVATION, ACTION_MASK}):
        return False
    return isinstance(spec.action_space, spaces.Discrete) or not (seen is None or _shows_mask(seen))


def bare_space(spec: EnvSpec, seen: Any = None) -> Any:
    space = spec.observation_space
    return space[_OBSERVATION] if is_masked(spec, seen) else space


def network_input(spec: EnvSpec, observations: Sequence[Any], legal: Sequence[Legal]) -> Tree:
    """A batch for networks of this spec, which may lack the mask or be flat."""
    adds_mask = is_masked(spec, observations[0])
    space = spec.observation_space[_OBSERVATION] if adds_mask else spec.observation_space
    if isinstance(space, spaces.Box):
        batch = np.array(observations, space.dtype).reshape(len(observations), *space.shape)
    else:
        batch = space.batch(list(observations))
    if not adds_mask:
        return batch
    return {ACTION_MASK: masks(spec.action_space, legal), _OBSERVATION: batch}


def check_fits(name: str, built: EnvSpec, task: Any) -> None:
    own, given = (bare_space(spec, task.env.observation_space) for spec in (built, task.spec))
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


def _shows_mask(seen: Any) -> bool:
    """Of an observation or of its space."""
    return isinstance(seen, Mapping) and ACTION_MASK in seen.keys()  # noqa: SIM118
