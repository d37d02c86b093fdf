"""The critic that training by name builds around a network with one input."""

from garage_lite.components import encoder_q_function
from garage_lite.torch.native import TorchModule

__all__ = ["EncoderQFunction"]


class EncoderQFunction(TorchModule, encoder_q_function.EncoderQFunction):
    __doc__ = encoder_q_function.EncoderQFunction.__doc__
