"""Copies between the host and a GPU. Each makes the host wait, so they are kept few."""

import collections
import functools
import itertools
from collections.abc import Sequence

import numpy as np
import torch

#: Constants, such as an action's bounds or a distribution's atoms, are no larger than this.
_MOST_BYTES_KEPT = 32_768
_MOST_VALUES_JOINED = 1_000_000


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """A small array whose values went there lately is copied on the device instead."""
    if array.nbytes > _MOST_BYTES_KEPT:
        return torch.from_numpy(array).to(device)
    return _kept(array.tobytes(), array.dtype, array.shape, device).clone()


@functools.lru_cache(maxsize=512)
def _kept(
    data: bytes, dtype: np.dtype, shape: tuple[int, ...], device: torch.device
) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(data, dtype).reshape(shape).copy()).to(device)


def to_host(values: Sequence[object]) -> list[np.ndarray]:
    """The values as arrays. The small tensors of one dtype come in one copy."""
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
