"""Everything that an env holds, however deep, with a name for each part."""

import collections
import enum
import functools
import logging
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from garage_lite.core.attributes import attributes_of
from garage_lite.core.fingerprint import SCALARS
from garage_lite.core.naming import cached_by_class
from garage_lite.envs import chain

#: A name and the steps further in, such as ("Ball", ".parts", "[0]"). Joined, they read as code.
Route: TypeAlias = tuple[str, ...]

#: Values that a copy of an env may share with the original.
ATOMS: tuple[type, ...] = (
    *SCALARS,
    *(type, enum.Enum, np.dtype, np.ufunc, range, slice, types.EllipsisType),
    *(types.ModuleType, logging.Logger),
    *weakref.ProxyTypes,
)
#: These say how a layer was made, and take no part in its steps.
RECORDS = frozenset(
    {"env_or_id", "_constructor_call", "_as_made", "_saved_kwargs", "_cached_spec"}
    | {"_ezpickle_args", "_ezpickle_kwargs"}
)
#: An env may hold a whole data set. Of a longer container, only the first items are visited.
MOST_ITEMS = 2_000
_MOST_PARTS = 20_000


def of_layers(
    layers: Iterable[Any], is_closed: Callable[[Any], bool] | None = None, top: Any = None
) -> Iterator[tuple[Route, Any]]:
    """What these layers hold, leaving out the `RECORDS` and the chain from `top` down."""
    layers = list(layers)
    roots = [
        ((type(layer).__name__, step), value) for layer in layers for step, value in parts_of(layer)
    ]
    return walk(roots, is_closed, chain.layers(layers[0] if top is None else top))


def walk(
    roots: Iterable[tuple[Route, Any]],
    is_closed: Callable[[Any], bool] | None = None,
    left_out: Iterable[Any] = (),
    *,
    with_atoms: bool = False,
) -> Iterator[tuple[Route, Any]]:
    """The roots and the objects inside them, each once, the nearest first.

    Args:
        is_closed: Whether to pass over the inside of an object.
    """
    seen = {id(value): value for value in left_out}  # The values keep their ids taken.
    waiting = collections.deque(roots)
    while waiting and len(seen) < _MOST_PARTS:
        route, value = waiting.popleft()
        if is_atom(value):
            if with_atoms:
                yield route, value
        elif id(value) not in seen:
            seen[id(value)] = value
            yield route, value
            if not (is_closed and is_closed(value)) and len(waiting) < _MOST_PARTS:
                waiting.extend(
                    ((*route, step), part)
                    for step, part in parts_of(value)
                    if with_atoms or not is_atom(part)
                )


def is_atom(value: object) -> bool:
    return _is_atomic(type(value))


def parts_of(value: Any) -> list[tuple[str, Any]]:
    """The items and attributes of an object, each with the step that leads to it."""
    kind, parts = type(value), list[tuple[str, Any]]()
    if kind is np.ndarray:
        return _numbered(value.flat) if value.dtype.kind == "O" else parts
    if kind is types.FunctionType:
        return [(f".{name}", held) for name, cell in cells_of(value) for held in inside(cell)]
    if kind is types.MethodType or kind is types.BuiltinMethodType:
        return [(".__self__", value.__self__)]
    if kind is functools.partial:
        return [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    if issubclass(kind, dict):
        pairs = zip(range(MOST_ITEMS), dict.items(value), strict=False)
        parts = [(f"[{key!r}]" if is_atom(key) else f"[#{i}]", item) for i, (key, item) in pairs]
    elif issubclass(kind, list | tuple | collections.deque):
        parts = _numbered(value)
    try:
        attributes = attributes_of(value)
    except Exception:  # A proxy's own code may raise anything.
        return parts
    return parts + [(f".{name}", part) for name, part in attributes.items() if name not in RECORDS]


def follow(value: Any, steps: Iterable[str]) -> Any:
    """The part that the steps lead to, or None."""
    for step in steps:
        value = dict(parts_of(value)).get(step)
    return value


def cells_of(function: types.FunctionType) -> Iterator[tuple[str, types.CellType]]:
    return zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)


def inside(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:  # It is empty.
        return []


def _numbered(items: Iterable[Any]) -> list[tuple[str, Any]]:
    return [(f"[{i}]", item) for i, item in zip(range(MOST_ITEMS), items, strict=False)]


@cached_by_class
def _is_atomic(cls: type) -> bool:
    return issubclass(cls, ATOMS)
