"""A Q-function for images."""

from garage_lite.compat.torch.q_functions._base import DiscreteCNNQFunctionBase


class DiscreteCNNQFunction(DiscreteCNNQFunctionBase):
    """The value of each action, from the layers of a `DiscreteCNNModule`."""
