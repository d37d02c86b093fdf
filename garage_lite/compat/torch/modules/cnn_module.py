"""Convolutions over images."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from garage_lite import spaces
from garage_lite.compat._environment import InOutSpec
from garage_lite.compat.torch._functions import expand_var, output_height_2d, output_width_2d
from garage_lite.compat.torch.modules._layers import (
    Activation,
    Init,
    activation_layers,
    initialized,
)
from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name, warn_caller
from garage_lite.spaces.box import IMAGE_FORMATS

#: Kernel sizes, strides or paddings: a number for all layers, or a number or pair for each.
Extents: TypeAlias = int | Sequence[int | tuple[int, int]]


class CNNModule(nn.Module):
    """Turns a batch of images, or one image, into rows. It divides an `Image` by 255.

    Args:
        spec: With an `output_space`, a linear layer of that size comes last.
        layer_normalization: Normalise the whole output of each convolution.

    Attributes:
        spec: Its `output_space` tells the width of the rows.
    """

    def __init__(
        self,
        spec: InOutSpec,
        image_format: str,
        hidden_channels: Sequence[int],
        *,
        kernel_sizes: Extents,
        strides: Extents,
        paddings: Extents = 0,
        padding_mode: str = "zeros",
        hidden_nonlinearity: Activation = nn.ReLU,
        hidden_w_init: Init = nn.init.xavier_uniform_,
        hidden_b_init: Init = nn.init.zeros_,
        max_pool: bool = False,
        pool_shape: Extents | None = None,
        pool_stride: Extents = 1,
        layer_normalization: bool = False,
        enable_cudnn_benchmarks: bool = True,
    ) -> None:
        super().__init__()
        shape = _check_spec(spec, image_format)
        torch.backends.cudnn.benchmark = enable_cudnn_benchmarks
        self._has_channels_last = image_format == "NHWC"
        self.divides_pixels = isinstance(spaces.from_gym(spec.input_space), spaces.Image)
        windows = for_each_layer(
            hidden_channels, kernel_sizes=kernel_sizes, strides=strides, paddings=paddings
        )
        pools = pools_of(hidden_channels, max_pool, pool_shape, pool_stride)
        self.layers = nn.Sequential()
        for i, n_channels in enumerate(hidden_channels):
            size, stride, padding = (setting[i] for setting in windows)
            convolution = nn.Conv2d(
                shape[0],
                n_channels,
                size,
                stride,
                padding,
                padding_mode=padding_mode,  # type: ignore[arg-type]
            )
            self.layers.append(initialized(convolution, hidden_w_init, hidden_b_init))
            shape = _shape_after(convolution, n_channels, shape)
            if layer_normalization:
                self.layers.append(nn.LayerNorm(list(shape)))
            self.layers.extend(activation_layers(hidden_nonlinearity))
            if pools:
                size, stride = pools[i]
                pool = nn.MaxPool2d(size, stride)
                self.layers.append(pool)
                shape = _shape_after(pool, n_channels, shape)
        self.output: nn.Module = nn.Identity()
        if spec.output_space is None:
            spec = InOutSpec(spec.input_space, spaces.Box(-np.inf, np.inf, (math.prod(shape),)))
        else:
            self.output = nn.Linear(math.prod(shape), spec.output_space.shape[0])
        self.spec = spec

    def forward(self, x: Tensor) -> Tensor:
        images = x[None] if x.ndim == 3 else x
        images = images / 255 if self.divides_pixels else images
        if self._has_channels_last:
            maps = self.layers(images.movedim(3, 1)).movedim(1, 3)
        else:
            maps = self.layers(images)
        return self.output(maps.flatten(1))


def for_each_layer(
    hidden_channels: Sequence[int], **settings: Extents
) -> list[Sequence[int | tuple[int, int]]]:
    """Each setting, with an entry for each convolution."""
    if not len(hidden_channels):
        raise ConfigError("hidden_channels is empty: a CNN needs at least one convolution.")
    n_layers = len(hidden_channels)
    return [expand_var(name, each, n_layers, "hidden_channels") for name, each in settings.items()]


def pools_of(
    hidden_channels: Sequence[int], max_pool: bool, pool_shape: Extents | None, pool_stride: Extents
) -> list[tuple[int | tuple[int, int], ...]]:
    """The size and the stride of the pool after each convolution, if there are pools."""
    if not max_pool:
        return []
    if pool_shape is None:
        raise ConfigError("max_pool=True needs a pool_shape, such as 2.")
    settings = for_each_layer(hidden_channels, pool_shape=pool_shape, pool_stride=pool_stride)
    return list(zip(*settings, strict=True))


def _shape_after(
    layer: nn.Conv2d | nn.MaxPool2d, n_channels: int, shape: tuple[int, ...]
) -> tuple[int, ...]:
    image = output_height_2d(layer, shape[1]), output_width_2d(layer, shape[2])
    if min(image) < 1:
        raise ConfigError(
            f"{layer} does not fit its {shape[1]}x{shape[2]} input. Use smaller kernels or "
            "strides, or check image_format."
        )
    return n_channels, *image


def _check_spec(spec: InOutSpec, image_format: str) -> tuple[int, ...]:
    """Check the spaces, and return the input's shape as (channels, height, width)."""
    if image_format not in IMAGE_FORMATS:
        raise ConfigError(unknown_name("image_format", image_format, IMAGE_FORMATS))
    shape = tuple(spec.input_space.shape or ())
    if len(shape) != 3:
        raise ConfigError(f"A CNNModule takes a Box with three axes, not {spec.input_space}.")
    if spec.output_space is not None and len(spec.output_space.shape or ()) != 1:
        raise ConfigError(f"A CNNModule gives a Box with one axis, not {spec.output_space}.")
    if image_format == "NHWC":
        shape = shape[2], shape[0], shape[1]
    if shape[0] > min(shape[1:]):
        warn_caller(
            f"As {image_format}, these images are {shape[1]}x{shape[2]} with {shape[0]} channels. "
            "Check image_format."
        )
    return shape
