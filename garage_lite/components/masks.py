"""Action masks, which travel in a Dict observation under the key "action_mask"."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.components.recurrence import WithMemory
from garage_lite.core import Backend, ConfigError, EnvSpec, Tensor
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.tree import Tree

#: Finite, so that a probability of 0 times it is 0 and not NaN.
_ILLEGAL = -1e9


def has_action_mask(spec: EnvSpec) -> bool:
    """Refuses a mask that does not fit the actions."""
    space, actions = spec.observation_space, spec.action_space
    if not (isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces):
        return False
    is_maskable = isinstance(actions, spaces.Discrete | spaces.MultiDiscrete)
    if not is_maskable or space[ACTION_MASK].shape != (actions.flat_dim,):
        raise ConfigError(
            f"The observation's {ACTION_MASK} is {space[ACTION_MASK]}, but the actions are "
            f"{actions}. A mask needs Discrete or MultiDiscrete actions, and one entry for each "
            "choice. Rename the key if it is not a mask."
        )
    return True


def hide_illegal(backend: Backend, spec: EnvSpec, scores: Tensor, observations: Tree) -> Tensor:
    """Make the logits or values of illegal actions hopeless.

    A mask of only zeros allows all. For `MultiDiscrete` actions that holds entry by entry.
    """
    b: Any = backend
    if isinstance(observations, WithMemory):
        observations = observations.observations
    if not isinstance(observations, Mapping):
        observations = spec.observation_space.split_flat(b.tensor(observations))
    is_legal = b.to_float(b.tensor(observations[ACTION_MASK])) > 0
    # Terminal states often allow nothing, and a value of -1e9 there would wreck a target.
    sizes = getattr(spec.action_space, "nvec", spec.action_space.flat_dim)
    edges = itertools.pairwise([0, *np.cumsum(sizes).tolist()])
    entries = [is_legal[..., low:high] for low, high in edges]
    allowed = [entry | (b.max(b.to_float(entry), -1, keepdims=True) < 1) for entry in entries]
    return b.where(b.concat(allowed), scores, b.tensor(np.float32(_ILLEGAL)))
