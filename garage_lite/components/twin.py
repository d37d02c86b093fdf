"""Keeps a NumPy copy of a policy in step with its weights."""

import functools
import operator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from garage_lite.components.policy import Policy

#: The name and the size of each variable.
Sizes = list[tuple[str, int]]


class Twin:
    """A policy's NumPy copy.

    Args:
        may_share: Whether its variables may be the very memory of the original's, as torch allows
            on a CPU. It then follows each update without a copy.
    """

    def __init__(self, original: "Policy", *, may_share: bool) -> None:
        self._original, self._policy = original, original.to_backend("np")
        self._policy._list_original_sizes = self._original_sizes
        self._read_flags = original.backend.framework_flag_reader(original)
        self._flags: object = None
        self._sizes: Sizes | None = None
        self._own_arrays = self._policy.named_variables()
        self._getters = [*map(operator.attrgetter, self._own_arrays)]
        on_cpu = original.backend.device.startswith("cpu")
        self._may_share = may_share and on_cpu and original.backend_name == "torch"
        #: Where the original's variables lie, while it shares them all.
        self._shared_places: list[tuple[int, tuple[int, ...]]] | None = None

    def updated(self) -> "Policy":
        """The copy, with the original's present weights."""
        original = self._original
        variables = [get(original) for get in self._getters]
        if not self._may_share:
            self._copy(original.backend.read(variables))
            return self._policy
        # The shared arrays keep their memory alive, so no new variable can take an old place.
        places = [(variable.data_ptr(), variable.stride()) for variable in variables]
        if places != self._shared_places:
            has_shared = self._share([original.backend.numpy(variable) for variable in variables])
            self._shared_places = places if has_shared else None
        return self._policy

    def _copy(self, values: list[np.ndarray]) -> None:
        for array, value in zip(self._own_arrays.values(), values, strict=True):
            array[...] = value

    def _share(self, values: list[np.ndarray]) -> bool:
        """It copies them instead if they are laid out otherwise, which would round otherwise."""
        own = [*self._own_arrays.values()]
        fits = [*map(_layout, values)] == [*map(_layout, own)]
        if not fits:
            self._copy(values)
        for path, array in zip(self._own_arrays, values if fits else own, strict=True):
            *owners, name = path.split(".")
            vars(functools.reduce(getattr, owners, self._policy))[name] = array
        return fits

    def _original_sizes(self) -> Sizes | None:
        """Workers ask at every call, so it is worked out only after a freeze or a thaw."""
        if (flags := self._read_flags()) != self._flags:
            sizes = self._original._trainable_sizes()
            self._flags = flags
            self._sizes = None if sizes == self._policy._trainable_sizes() else sizes
        return self._sizes


def _layout(array: np.ndarray) -> tuple[object, ...]:
    return array.shape, array.dtype, array.flags.c_contiguous
