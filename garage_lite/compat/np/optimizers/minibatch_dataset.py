"""Shuffled minibatches of arrays."""

from collections.abc import Iterable, Iterator

import numpy as np

from garage_lite.core import new_generator
from garage_lite.core.settings import Count, check
from garage_lite.core.tree import Tree


class BatchDataset:
    """Hands out the rows of some arrays in a random order, the same one for all of them.

    Args:
        batch_size: Rows in a minibatch, of which the last may have fewer. With None there is one
            minibatch, in the given order.
        extra_inputs: Added whole to the end of every minibatch.
    """

    def __init__(
        self,
        inputs: Iterable[Tree],
        batch_size: int | None,
        extra_inputs: Iterable[Tree] | None = None,
    ) -> None:
        self._arrays = list(inputs)
        self._extras = [] if extra_inputs is None else list(extra_inputs)
        self._size = None if batch_size is None else check("batch_size", batch_size, Count)
        self._rng = new_generator()
        self.update()

    @property
    def number_batches(self) -> int:
        return len(self._minibatch_rows)

    def iterate(self, update: bool = True) -> Iterator[list[Tree]]:
        """One pass over the rows. With `update`, the next pass has another order."""
        for rows in self._minibatch_rows:
            yield [array if rows is None else array[rows] for array in self._arrays] + self._extras
        if update:
            self.update()

    def update(self) -> None:
        """Draw a new order."""
        self._minibatch_rows: list[np.ndarray | None] = [None]
        if size := self._size:
            order = self._rng.permutation(len(self._arrays[0]))
            self._minibatch_rows = [order[i : i + size] for i in range(0, len(order), size)]
