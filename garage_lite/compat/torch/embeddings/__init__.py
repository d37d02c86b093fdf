"""Networks that turn experience into a latent vector."""

from garage_lite.compat.torch.embeddings.mlp_encoder import MLPEncoder

__all__ = ["MLPEncoder"]
