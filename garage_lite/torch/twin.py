"""The NumPy twin that samplers act with. It copies a policy's weights only when it has to."""

import functools
from collections.abc import Iterable

import numpy as np
import torch

from garage_lite.components import Policy
from garage_lite.components.twin import Twin


class SamplersTwin(Twin):
    """A twin that shares the weights' memory on a CPU, and copies a GPU's weights when they change.

    Nobody may write to its arrays, since that would change the weights or go unnoticed.
    """

    def __init__(self, original: Policy) -> None:
        super().__init__(original)
        self._shared_layouts: list[tuple[int, tuple[int, ...]]] | None = None
        self._copied_versions: list[int] = []
        self._copied_values = torch.zeros(0)

    def updated(self) -> Policy:
        variables = self._variables()
        # The shared arrays keep their memory alive, so no new variable can reuse an address.
        if self._shared_layouts and self._shared_layouts == _memory_layouts(variables):
            return self._policy
        if all(map(_can_share, variables, self._arrays.values())):
            self._set_arrays(variable.detach().numpy() for variable in variables)
            self._shared_layouts, self._copied_versions = _memory_layouts(variables), []
            return self._policy
        if self._shared_layouts:
            self._set_arrays(self._arrays.values())
            self._shared_layouts = None
        if self._have_changed(variables):
            self._copy(variables)
        return self._policy

    def _set_arrays(self, arrays: Iterable[np.ndarray]) -> None:
        for path, array in zip(self._arrays, arrays, strict=True):
            *owners, name = path.split(".")
            vars(functools.reduce(getattr, owners, self._policy))[name] = array

    def _have_changed(self, variables: list[torch.Tensor]) -> bool:
        versions = [0 if variable.is_inference() else variable._version for variable in variables]
        before = self._copied_values
        with torch.no_grad():
            self._copied_values = torch.cat([variable.reshape(-1) for variable in variables])
        if versions != self._copied_versions:
            self._copied_versions = versions
            return True
        # A write through `data` or by a CUDA graph leaves the versions as they were.
        return not torch.equal(self._copied_values, before)


def _memory_layouts(variables: list[torch.Tensor]) -> list[tuple[int, tuple[int, ...]]]:
    return [(variable.data_ptr(), variable.stride()) for variable in variables]


def _can_share(variable: torch.Tensor, array: np.ndarray) -> bool:
    """Whether the variable can serve as the array. Another layout would change the rounding."""
    is_alike = variable.dtype is torch.float32 and variable.shape == array.shape
    return variable.is_cpu and is_alike and variable.is_contiguous()
