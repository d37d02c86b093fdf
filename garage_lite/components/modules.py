"""Plain networks, to use inside your own."""

from collections.abc import Sequence
from dataclasses import field

import numpy as np

from garage_lite import spaces
from garage_lite.components.component import Component
from garage_lite.components.convolutions import Convolutional, convolution_stack
from garage_lite.components.layers import Dense, Layered
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.settings import Count, Real, Sizes


@configurable
class Scalar(Component):
    """One trainable number, or an array of `shape`. Calling it gives the present value."""

    start: Real = field(kw_only=False)
    shape: Sizes = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.add_variable("value", np.full(self.shape, self.start))

    def forward(self) -> Tensor:
        return self._get("value") * 1.0  # A copy, which later changes to the variable leave alone.


@configurable
class MLP(Layered):
    """Dense layers over the last axis."""

    input_dim: Count = field(kw_only=False)
    output_dim: Count = field(kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._hidden = self._hidden_layers(self.input_dim)
        self._output = Dense(self, "output", self._hidden.n_outputs, self.output_dim)

    def forward(self, inputs: Tensor) -> Tensor:
        b = self.backend
        x = b.to_float(b.tensor(inputs))
        if tuple(x.shape[-1:]) != (self.input_dim,):
            raise ValueError(f"{self.name} takes (..., {self.input_dim}), not {tuple(x.shape)}.")
        return self._output(self._hidden(x))


@configurable
class CNN(Convolutional, Layered):
    """Convolutions and then dense layers, over images with any leading axes.

    It takes its input as it is. Inside a policy, Q-function or baseline, pixels reach it scaled.

    Attributes:
        output_dim: The width of an output layer. Without one, it gives `n_outputs` features.
    """

    input_shape: Sizes = field(kw_only=False)
    output_dim: Count | None = field(default=None, kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.input_shape) not in (2, 3):
            raise ConfigError(f"input_shape must have two or three axes, not {self.input_shape}.")
        try:
            layout = spaces.Image(self.input_shape).resolve_image_format(self.image_format)
        except ValueError as error:
            raise ConfigError(str(error)) from None
        self._convolutions = convolution_stack(self, "", self.input_shape, layout)
        self._hidden = self._hidden_layers(self._convolutions.n_outputs)
        self.n_outputs = self.output_dim or self._hidden.n_outputs
        if self.output_dim:
            self._output = Dense(self, "output", self._hidden.n_outputs, self.output_dim)

    def forward(self, inputs: Tensor) -> Tensor:
        b = self.backend
        x = b.to_float(b.tensor(inputs))
        shape: Sequence[int] = self.input_shape
        if tuple(x.shape[-len(shape) :]) != shape:
            raise ValueError(f"{self.name} takes images of shape {shape}, not {tuple(x.shape)}.")
        leading = b.shape(x)[: -len(shape)]
        x = self._hidden(self._convolutions(b.reshape(x, (-1, *shape))))
        return b.reshape(self._output(x) if self.output_dim else x, (*leading, self.n_outputs))
