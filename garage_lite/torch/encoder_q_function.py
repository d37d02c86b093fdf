"""A Q-function around a user's encoder. Its logic is in `garage_lite.components`."""

from garage_lite.components import encoder_q_function
from garage_lite.torch.native import TorchModule

__all__ = ["EncoderQFunction"]


class EncoderQFunction(TorchModule, encoder_q_function.EncoderQFunction):
    __doc__ = encoder_q_function.EncoderQFunction.__doc__
