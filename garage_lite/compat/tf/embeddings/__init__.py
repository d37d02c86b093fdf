"""garage's TensorFlow encoders, for task embeddings."""

from garage_lite.compat.tf.embeddings.encoder import Encoder, StochasticEncoder
from garage_lite.compat.tf.embeddings.gaussian_mlp_encoder import GaussianMLPEncoder

__all__ = ["Encoder", "GaussianMLPEncoder", "StochasticEncoder"]
