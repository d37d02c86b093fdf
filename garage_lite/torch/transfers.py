"""Copies between the host and a GPU. Each copy makes the host wait, so this makes few of them."""

import collections
import functools
import itertools
from collections.abc import Sequence

import numpy as np
import torch

#: Arrays up to this size are cached on the GPU. That covers constants such as action bounds.
_MOST_BYTES_CACHED = 32_768
#: A larger tensor is copied to the host by itself.
_MOST_VALUES_JOINED = 1_000_000


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy an array to a GPU. A small array that was sent recently is cloned there instead."""
    if array.nbytes > _MOST_BYTES_CACHED:
        return torch.from_numpy(array).to(device)
    return _cached_on_device(array.tobytes(), array.dtype, array.shape, device).clone()


@functools.lru_cache(maxsize=512)
def _cached_on_device(
    data: bytes, dtype: np.dtype, shape: tuple[int, ...], device: torch.device
) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(data, dtype).reshape(shape).copy()).to(device)


def to_host(values: Sequence[object]) -> list[np.ndarray]:
    """Convert the values to arrays. Small tensors of one dtype are joined, and copied together."""
    found: dict[int, np.ndarray] = {}
    groups: dict[object, dict[int, torch.Tensor]] = collections.defaultdict(dict)
    for position, value in enumerate(values):
        if not isinstance(value, torch.Tensor):
            found[position] = np.asarray(value)
        elif value.is_cpu or value.numel() > _MOST_VALUES_JOINED:
            found[position] = value.numpy(force=True)
        else:
            groups[value.dtype, value.device][position] = value.detach()
    for group in groups.values():
        joined = torch.cat([tensor.reshape(-1) for tensor in group.values()]).numpy(force=True)
        ends = itertools.accumulate(tensor.numel() for tensor in group.values())
        for (position, tensor), end in zip(group.items(), ends, strict=True):
            found[position] = joined[end - tensor.numel() : end].reshape(tensor.shape)
    return [found[position] for position in range(len(values))]
