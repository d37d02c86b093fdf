"""A dueling Q-function for images."""

from garage_lite.compat.torch.q_functions._base import DiscreteCNNQFunctionBase


class DiscreteDuelingCNNQFunction(DiscreteCNNQFunctionBase):
    """A state value plus centred advantages, each from its own MLP on shared convolutions."""

    _is_dueling = True
