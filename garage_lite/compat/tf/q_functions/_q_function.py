"""What the Q-functions for each kind of action share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite.compat.tf._module import Module


class DiscreteQFunction(Module):
    @property
    def obs_dim(self) -> tuple[int, ...]:
        """The shape of an observation."""
        return tuple(self.core.env_spec.observation_space.shape)

    def get_qval(self, observation: Any) -> np.ndarray:
        """Values of shape (n, actions), for a batch of observations. It replaces `q_vals`."""
        return self.core.get_qval(observation)


class ContinuousQFunction(Module):
    def get_qval(self, observation: Any, action: Any) -> np.ndarray:
        """Values of shape (n, 1), for batches of observations and actions."""
        return self.core.get_qval(observation, action)


def action_layer(action_merge_layer: int, hidden_sizes: Sequence[int]) -> int:
    """garage's number wraps around the dense layers, of which the output layer is the last."""
    return action_merge_layer % (len(hidden_sizes) + 1)
