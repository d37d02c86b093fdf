"""Runs a network on a batch of arrays that may be too large to take at once."""

import math
from collections.abc import Callable

from garage_lite.core import Backend, tree
from garage_lite.core.backend import backend_holding
from garage_lite.core.tree import Tree

#: Inference runs on this many input values at a time, which is about 300 Atari observations.
_VALUES_PER_CHUNK = 2**23


def in_chunks(backend: Backend, function: Callable[..., Tree], *inputs: Tree) -> Tree:
    """Apply a function of tensors to a batch, in chunks of rows that fit in memory.

    The result is NumPy arrays, unless the inputs are torch tensors.
    """
    arrays = tree.leaves(inputs)
    n_values = sum(math.prod(array.shape) for array in arrays)
    n_chunks = 1 + n_values // _VALUES_PER_CHUNK
    n_rows = len(arrays[0])
    callers_backend = backend_holding(arrays[0])
    convert = backend.arrays if callers_backend.name == "np" else callers_backend.tensors
    if n_chunks == 1:
        return convert(function(*inputs))
    size = math.ceil(n_rows / n_chunks)
    chunks = (tree.index(inputs, slice(start, start + size)) for start in range(0, n_rows, size))
    results = [convert(function(*chunk)) for chunk in chunks]
    return tree.map_leaves(lambda *parts: callers_backend.concat(parts, 0), *results)
