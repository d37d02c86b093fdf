"""Action masks, which travel in a Dict observation under the key "action_mask"."""

from collections.abc import Mapping

import numpy as np

from garage_lite import spaces
from garage_lite.components.recurrence import WithMemory
from garage_lite.core import Backend, EnvSpec, Tensor
from garage_lite.core.action_masks import choice_spans
from garage_lite.core.action_masks import has_action_mask as has_action_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.tree import Tree

#: The score of an illegal action. It is finite, so that a probability of 0 times it is not NaN.
_ILLEGAL = -1e9


def hide_illegal(backend: Backend, spec: EnvSpec, scores: Tensor, observations: Tree) -> Tensor:
    """Replace the logits or values of illegal actions by -1e9.

    A mask that is all zeros allows every action. If an action has several entries, as in
    `MultiDiscrete`, that rule applies to each entry separately.
    """
    b = backend
    if isinstance(observations, WithMemory):
        observations = observations.observations
    space = spec.observation_space
    if not isinstance(observations, Mapping) and isinstance(space, spaces.Dict):  # Flattened.
        observations = space.split_flat(b.tensor(observations))
    is_legal = b.to_float(b.tensor(observations[ACTION_MASK])) > 0
    if isinstance(spec.action_space, spaces.MultiBinary):
        # Each entry has two flags, for 0 and for 1, but just one logit. `only_off` is 1 where only
        # 0 is legal, -1 where only 1 is legal, and otherwise 0.
        only_off = b.to_float(is_legal[..., 0::2]) - b.to_float(is_legal[..., 1::2])
        return b.where(b.abs(only_off) < 1, scores, only_off * _ILLEGAL)
    # Terminal states often allow nothing, and a value of -1e9 there would wreck a target.
    entries = [is_legal[..., low:high] for low, high in choice_spans(spec.action_space)]
    allowed = [entry | (b.max(b.to_float(entry), -1, keepdims=True) < 1) for entry in entries]
    return b.where(b.concat(allowed), scores, b.tensor(np.float32(_ILLEGAL)))


def is_hidden(backend: Backend, scores: Tensor) -> Tensor:
    """Which of the scores `hide_illegal` has replaced."""
    return backend.abs(scores) > -_ILLEGAL / 2
