"""Joins observations and legal moves into the input that networks take.

That input is {"observation": what the player sees, "action_mask": a flag for each action}.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from garage_lite import spaces
from garage_lite.agents.as_policy import same_action_shapes
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Observation, SpaceLike
from garage_lite.core.tree import Tree
from garage_lite.multiagent.agents.agent import TaskLike
from garage_lite.multiagent.games.legal_moves import LegalActions, layout_of, masks

_OBSERVATION = "observation"


def spec_with_mask(
    observation_space: SpaceLike, action_space: SpaceLike, legal: LegalActions = None
) -> EnvSpec:
    """A spec whose observation has a mask of the legal moves, as `ObserveActionMask` lays it out.

    `Discrete` actions always get a mask. `MultiDiscrete` and `MultiBinary` actions get one only if
    the game lists `legal` moves, and its observation has no mask yet.
    """
    spec = EnvSpec(observation_space, action_space)
    is_discrete = isinstance(spec.action_space, spaces.Discrete)
    if not is_discrete and (legal is None or _has_mask_key(spec.observation_space)):
        return spec
    mask = spaces.MultiBinary(layout_of(spec.action_space).size)
    parts = {_OBSERVATION: spec.observation_space, ACTION_MASK: mask}
    return EnvSpec(spaces.Dict(parts), spec.action_space)


def is_masked(spec: EnvSpec, seen: object = None) -> bool:
    """Whether `spec_with_mask` added a mask to this spec.

    Args:
        seen: The game's own observation space, or one of its observations. It matters only for
            `MultiDiscrete` and `MultiBinary` actions, whose mask may be the game's own. Without
            `seen`, such a mask is taken to be the game's own.
    """
    space = spec.observation_space
    if not (isinstance(space, spaces.Dict) and space.spaces.keys() == {_OBSERVATION, ACTION_MASK}):
        return False
    if isinstance(spec.action_space, spaces.Discrete):
        return True
    return seen is not None and not _has_mask_key(seen)


def space_without_mask(spec: EnvSpec, seen: object = None) -> spaces.Space:
    """The observation space without an added mask. `seen` is as for `is_masked`."""
    space = spec.observation_space
    if isinstance(space, spaces.Dict) and is_masked(spec, seen):
        return space.spaces[_OBSERVATION]
    return space


def first_action(spec: EnvSpec) -> int:
    """The action that a network's first output stands for: a `Discrete` space's `start`."""
    space = spec.action_space
    return int(space.start) if isinstance(space, spaces.Discrete) else 0


def network_input(
    spec: EnvSpec, observations: Sequence[Observation], legal: Sequence[LegalActions]
) -> Tree:
    """A batch for a network of this spec, with masks only if the spec has them."""
    space = space_without_mask(spec, observations[0])
    if isinstance(space, spaces.Box):  # The network may take the observations flattened.
        batch = np.array(observations, space.dtype).reshape(len(observations), *space.shape)
    else:
        batch = space.batch(list(observations))
    if space is spec.observation_space:
        return batch
    return {ACTION_MASK: masks(spec.action_space, legal), _OBSERVATION: batch}


def check_fits(name: str, built: EnvSpec, task: TaskLike) -> None:
    """Refuse a network that was built for other spaces than the task's. Bounds may differ."""
    own = space_without_mask(built, task.env.observation_space)
    given = space_without_mask(task.spec, task.env.observation_space)
    actions, wanted = built.action_space, task.spec.action_space
    if not (_takes_observations(own, given) and same_action_shapes(actions, wanted)):
        raise ConfigError(
            f"{name} was built for observations {own} and actions {actions}, but {task.name} has "
            f"{given} and {wanted}. Build it from this task, or from task.spec."
        )


def _takes_observations(own: spaces.Space, given: spaces.Space) -> bool:
    """Whether a network for the space `own` can read the other, as it is or flattened."""
    are_boxes = isinstance(own, spaces.Box) and isinstance(given, spaces.Box)
    if are_boxes and own.shape == (given.flat_dim,):
        return True
    own_shapes, given_shapes = (tree.map_leaves(np.shape, each.zeros()) for each in (own, given))
    return own_shapes == given_shapes and own.flat_dim == given.flat_dim


def _has_mask_key(seen: object) -> bool:
    """Whether an observation, or its space, has an entry for the action mask."""
    return isinstance(seen, Mapping) and ACTION_MASK in seen.keys()  # noqa: SIM118
