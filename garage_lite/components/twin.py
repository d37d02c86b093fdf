"""Keeps a NumPy copy of a policy in step with its weights."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from garage_lite.core import Tensor

if TYPE_CHECKING:
    from garage_lite.components.policy import Policy

#: The name and the number of entries of each variable, in the order of `get_param_values`.
VariableSizes = list[tuple[str, int]]


class Twin:
    """Holds a policy's NumPy copy, and copies all weights into it whenever it is asked for."""

    def __init__(self, original: "Policy") -> None:
        self._original = original
        self._policy: Policy = original.to_backend("np")
        self._policy._list_original_sizes = self._original_sizes
        self._read_flags = original.backend.framework_flag_reader(original)
        self._flags: object = None
        self._sizes: VariableSizes | None = None
        self._arrays = self._policy.named_variables()
        self._getters = [operator.attrgetter(name) for name in self._arrays]

    def updated(self) -> "Policy":
        """The copy, with the original's present weights."""
        self._copy(self._variables())
        return self._policy

    def _variables(self) -> list[Tensor]:
        return [get(self._original) for get in self._getters]

    def _copy(self, variables: Sequence[Tensor]) -> None:
        values = self._original.backend.read(variables)
        for array, value in zip(self._arrays.values(), values, strict=True):
            array[...] = value

    def _original_sizes(self) -> VariableSizes | None:
        """The sizes of the original's trainable variables, or None if the copy's are the same.

        Workers ask at every call, so this is computed only after weights are frozen or unfrozen.
        """
        if (flags := self._read_flags()) != self._flags:
            sizes = self._original._trainable_sizes()
            self._flags = flags
            self._sizes = None if sizes == self._policy._trainable_sizes() else sizes
        return self._sizes
