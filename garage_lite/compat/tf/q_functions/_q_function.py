"""What the Q-functions for each kind of action share."""

from collections.abc import Sequence

import numpy as np

from garage_lite.compat.tf._module import Module
from garage_lite.core.protocols import Action, Observation


class DiscreteQFunction(Module):
    """Gives the value of every action for an observation."""

    @property
    def obs_dim(self) -> tuple[int, ...]:
        """The shape of an observation."""
        return tuple(self.core.env_spec.observation_space.shape)

    def get_qval(self, observation: Observation) -> np.ndarray:
        """Values of shape (n, actions), for a batch of observations. It replaces `q_vals`."""
        return self.core.get_qval(observation)


class ContinuousQFunction(Module):
    """Gives the value of an observation and an action."""

    def get_qval(self, observation: Observation, action: Action) -> np.ndarray:
        """Values of shape (n, 1), for batches of observations and actions."""
        return self.core.get_qval(observation, action)


def action_layer(action_merge_layer: int, hidden_sizes: Sequence[int]) -> int:
    """The index from 0 of the dense layer that the action joins. -1 is the output layer."""
    return action_merge_layer % (len(hidden_sizes) + 1)
