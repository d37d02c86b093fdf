"""Gives observations the form in which garage's torch networks take them."""

import numpy as np
import torch
from torch import Tensor, nn

from garage_lite import spaces
from garage_lite.compat.torch._functions import global_device
from garage_lite.compat.torch.modules.cnn_module import CNNModule
from garage_lite.components.network import ObservationNetwork
from garage_lite.core.protocols import SpaceLike
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import to_array
from garage_lite.torch.moving import device_of


def as_rows(network: nn.Module, space: SpaceLike, observations: Tree) -> Tensor:
    """A float row for each observation, on the network's device. Categories become one-hot."""
    space = spaces.from_gym(space)
    is_array = isinstance(space, spaces.Box)
    values = to_array(observations) if is_array else space.flatten_n(observations)
    rows = np.array(values, np.float32).reshape(len(values), -1)
    return torch.from_numpy(rows).to(device_of(network) or global_device())


def as_images(observations: Tensor, space: spaces.Space) -> Tensor:
    """A batch in the space's shape, from one image, several, or their flattened rows."""
    return observations.reshape(-1, *(space.shape or ()))


def needs_divided_pixels(network: nn.Module, space: SpaceLike) -> bool:
    """Whether the space is an `Image` that no layer of the network divides by 255."""
    return isinstance(spaces.from_gym(space), spaces.Image) and not any(
        isinstance(layer, ObservationNetwork)
        or (isinstance(layer, CNNModule) and layer.divides_pixels)
        for layer in network.modules()
    )
