"""Replayed transitions, made ready for a gradient step."""

from typing import NamedTuple

from garage_lite.core import Tensor
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer.infos import infos_in


class Minibatch(NamedTuple):
    """The fields of `Transitions`, and the noise for one gradient step.

    `prepare` gives several at once, stacked on a first axis. The compiled hooks get one at a time.

    Attributes:
        rewards: The discounted sum over up to `n_steps` steps, times `reward_scale`.
        discounts: The factor on the value of `next_observations`: `discount` to the power of the
            steps summed, or 0 after a terminal step.
        weights: Importance weights. None unless the buffer is prioritised.
        noise: Standard normals, in the form that the algorithm's `draw_noise` gives.
        extras: Further columns by name: the buffer's, and those from `with_extras`.
    """

    observations: Tree
    actions: Tree
    rewards: Tensor
    discounts: Tensor
    next_observations: Tree
    weights: Tensor = None
    noise: Tree = None
    extras: Tree = None

    @property
    def env_infos(self) -> dict[str, Tensor]:
        """The entries of each step's info that the algorithm's `info_keys` name."""
        return infos_in(self.extras)

    def with_extras(self, **columns: Tree) -> "Minibatch":
        """Add columns to `extras`. In `prepare`, their first axis must count the minibatches."""
        return self._replace(extras={**(self.extras or {}), **columns})
