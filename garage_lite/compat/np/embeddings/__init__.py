"""The bases of encoders."""

from garage_lite.compat.np.embeddings.encoder import Encoder, StochasticEncoder

__all__ = ["Encoder", "StochasticEncoder"]
