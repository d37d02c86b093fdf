"""Dense layers with factorised Gaussian noise on their weights (Fortunato et al. 2018)."""

import math

import numpy as np

from garage_lite.components.layers import Dense, Layered
from garage_lite.core import Tensor

#: The noise starts at this scale, divided by the square root of the layer's inputs.
_FIRST_SIGMA = 0.5


class Noise:
    """The noise of one forward pass: a vector, of which each layer uses its own slice."""

    def __init__(self) -> None:
        self.size = 0
        self.factors: Tensor | None = None

    def reserve(self, count: int) -> slice:
        """Lengthen the vector by `count` entries, and return their slice."""
        self.size += count
        return slice(self.size - count, self.size)


class NoisyDense(Dense):
    def __init__(
        self,
        owner: Layered,
        name: str,
        n_inputs: int,
        n_outputs: int,
        noise: Noise,
        *,
        hidden: bool,
    ) -> None:
        super().__init__(owner, name, n_inputs, n_outputs, hidden=hidden)
        sigma = _FIRST_SIGMA / math.sqrt(n_inputs)
        owner.add_variable(f"{self.kernel_name}_sigma", np.full((n_inputs, n_outputs), sigma))
        owner.add_variable(f"{self.bias_name}_sigma", np.full(n_outputs, sigma))
        self._noise = noise
        self._inputs, self._outputs = noise.reserve(n_inputs), noise.reserve(n_outputs)

    def affine(self, x: Tensor) -> Tensor:
        mean = super().affine(x)
        factors, owner = self._noise.factors, self.owner
        if factors is None:
            return mean
        kernel, bias = (getattr(owner, f"{n}_sigma") for n in (self.kernel_name, self.bias_name))
        # The same as adding sigma times an outer product to the kernel, without building that.
        spread = owner.backend.linear(x * factors[..., self._inputs], kernel, bias)
        return mean + spread * factors[..., self._outputs]
