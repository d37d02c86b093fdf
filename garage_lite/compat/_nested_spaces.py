"""Rebuilds a `Dict` or `Tuple` space with other parts."""

from collections.abc import Callable

from garage_lite import spaces
from garage_lite.spaces.nested import NestedSpace


def with_parts(space: NestedSpace, convert: Callable[[spaces.Space], spaces.Space]) -> spaces.Space:
    """A space of the same class and keys, in which each part is replaced by `convert(part)`."""
    space_class: Callable[..., spaces.Space] = type(space)
    return space_class(space.pack([convert(part) for _, part in space.parts()]))
