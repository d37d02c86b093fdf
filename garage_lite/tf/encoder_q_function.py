"""A Q-function around a user's encoder. Its logic is in `garage_lite.components`."""

from garage_lite.components import encoder_q_function
from garage_lite.tf.native import TFModule

__all__ = ["EncoderQFunction"]


class EncoderQFunction(TFModule, encoder_q_function.EncoderQFunction):
    __doc__ = encoder_q_function.EncoderQFunction.__doc__
