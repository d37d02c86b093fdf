"""A space's `flatten_n` and its inverse, on batches of tensors."""

import numpy as np

from garage_lite import spaces
from garage_lite.core import Backend, Tensor
from garage_lite.core.tree import Tree
from garage_lite.spaces.nested import NestedSpace


def flatten(b: Backend, space: spaces.Space, values: Tree) -> Tensor:
    """A row of floats for each value. Categories become one-hot."""
    if isinstance(space, NestedSpace):
        parts = [(part, values[key]) for key, part in space.parts() if part.flat_dim]
        return b.concat([flatten(b, *each) for each in parts])
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return b.to_float(b.reshape(values, (-1, space.flat_dim)))
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    columns = b.unstack(b.reshape(values, (-1, len(sizes))), 1)
    triples = zip(columns, np.ravel(space.start).tolist(), sizes, strict=True)
    return b.concat([b.one_hot(column - start, size) for column, start, size in triples])


def unflatten(b: Backend, space: spaces.Space, rows: Tensor) -> Tree:
    """The inverse of `flatten`, for a space that consists of boxes."""
    if not isinstance(space, NestedSpace):
        return b.reshape(rows, (-1, *space.shape))
    pieces = space.split_flat(rows)
    return space.pack([unflatten(b, part, pieces[key]) for key, part in space.parts()])
