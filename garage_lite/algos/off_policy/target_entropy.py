"""SAC's target entropy, for `Box` and for `Discrete` actions."""

import math

import numpy as np

from garage_lite import spaces
from garage_lite.components.masks import hide_illegal
from garage_lite.core import Backend, ConfigError, EnvSpec, Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.functional import Categorical

#: The default target for n `Discrete` actions is this share of log(n), the highest entropy.
#: Christodoulou's share of 0.98 would keep the policy almost uniform.
_USUAL_SHARE = 0.5


def reachable_target(space: spaces.Space, given: float | None) -> float:
    """The given target entropy, or the default if that is None.

    A target that no policy can reach is refused, since the temperature would diverge.
    """
    if isinstance(space, spaces.Box):
        if (space.low == space.high).any():
            raise ConfigError(
                f"SAC needs room for entropy, but an action of {space} has equal bounds. "
                "Leave that action out of the space, or use TD3."
            )
        return -float(space.flat_dim) if given is None else given
    highest = math.log(space.flat_dim)
    if given is not None and not 0 <= given <= highest:
        raise ConfigError(
            f"target_entropy must be from 0 to log({space.flat_dim}) = {highest:.3f} for {space}, "
            f"not {given}."
        )
    return _USUAL_SHARE * highest if given is None else given


def share_masked_out(backend: Backend, spec: EnvSpec, observations: Tree) -> Tensor:
    """For each observation, 1 - log(legal actions) / log(all actions)."""
    n_rows = tree.leaves(observations)[0].shape[0]
    n_actions = spec.action_space.flat_dim
    logits = hide_illegal(
        backend, spec, backend.tensor(np.zeros((n_rows, n_actions))), observations
    )
    return 1 - Categorical(backend, logits).entropy() / math.log(max(n_actions, 2))
