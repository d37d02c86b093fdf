"""garage's `TanhNormal`, which torch lacks."""

from garage_lite.compat.torch.distributions.tanh_normal import TanhNormal

__all__ = ["TanhNormal"]
