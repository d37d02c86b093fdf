"""Helpers and types for building the modules' layers."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

import torch
from torch import Tensor, nn

from garage_lite.compat.torch._functions import NonLinearity

#: Fills a tensor in place, as the functions of `torch.nn.init` do.
Init: TypeAlias = Callable[[Tensor], object]
#: A function, a module's class, a module, or None.
Activation: TypeAlias = Callable[..., object] | None

_Layer = TypeVar("_Layer", nn.Linear, nn.Conv2d)


def initialized(layer: _Layer, w_init: Init, b_init: Init) -> _Layer:
    """Fill the layer's weight and bias, and return the layer."""
    with torch.no_grad():
        for init, parameter in zip((w_init, b_init), layer.parameters(), strict=True):
            init(parameter)
    return layer


def activation_layers(activation: Activation) -> list[nn.Module]:
    return [] if activation is None else [NonLinearity(activation)]
