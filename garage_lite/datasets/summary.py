"""The returns and the fingerprint of a dataset, which one pass over it gives."""

import collections
import hashlib
from typing import NamedTuple

import numpy as np

from garage_lite.datasets.chunks import Chunk
from garage_lite.datasets.files import is_observation


class Summary(NamedTuple):
    returns: np.ndarray
    fingerprint: str


class Summarizer:
    """Builds a `Summary` from chunks.

    Snapshots hold the fingerprint, so it must not depend on how the episodes were cut into chunks.
    """

    def __init__(self) -> None:
        self.n_steps = 0
        self._lengths: list[np.ndarray] = []
        self._returns: list[np.ndarray] = []
        self._hashes: dict[str, hashlib._Hash] = collections.defaultdict(hashlib.sha256)

    def add(self, chunk: Chunk) -> None:
        lengths, returns = chunk.lengths, chunk.returns
        is_later_part = chunk.first_step > 0
        self.n_steps += int(lengths.sum())
        for path, array in chunk.arrays.items():
            # A part begins with the observation that the part before it ended with.
            rows = array[1:] if is_later_part and is_observation(path) else array
            self._hashes[path].update(np.ascontiguousarray(rows).ravel().view(np.uint8).data)
        for totals, new in ((self._lengths, lengths), (self._returns, returns)):
            if is_later_part:
                totals[-1][-1] += new[0]
            rest = new[1:] if is_later_part else new
            if len(rest):
                totals.append(rest.copy())

    def result(self) -> Summary:
        whole = hashlib.sha256(np.concatenate(self._lengths, dtype=np.int64).data)
        for path in sorted(self._hashes):
            whole.update(self._hashes[path].digest())
        return Summary(np.concatenate(self._returns), whole.hexdigest())
