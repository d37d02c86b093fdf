"""Walks through every object that an env holds, however deep, and gives each a name."""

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
#: Attributes that only record how a layer was made, and play no part in its steps.
RECORDS = frozenset(
    {"env_or_id", "_constructor_call", "_as_made", "_saved_kwargs", "_cached_spec"}
    | {"_ezpickle_args", "_ezpickle_kwargs"}
)
#: An env may hold a whole data set. Only this many items of each container are visited.
MOST_ITEMS = 2_000
_MOST_PARTS = 20_000


def of_layers(
    layers: Iterable[object], is_closed: Callable[[object], bool] | None = None, top: object = None
) -> Iterator[tuple[Route, object]]:
    """Walk through what these layers hold, apart from their `RECORDS`.

    The walk never enters a layer of the chain that begins at `top`, by default the first layer.
    """
    layers = list(layers)
    roots = [
        ((type(layer).__name__, step), value) for layer in layers for step, value in parts_of(layer)
    ]
    return walk(roots, is_closed, chain.layers(layers[0] if top is None else top))


def walk(
    roots: Iterable[tuple[Route, object]],
    is_closed: Callable[[object], bool] | None = None,
    left_out: Iterable[object] = (),
    *,
    with_atoms: bool = False,
) -> Iterator[tuple[Route, object]]:
    """Yield the roots and the objects inside them, each once, breadth first.

    Args:
        is_closed: Says of an object that the walk must not look inside it.
        left_out: Objects that are neither yielded nor entered.
        with_atoms: Whether to yield `ATOMS`, such as numbers, too.
    """
    seen = {id(value): value for value in left_out}  # Holding a value stops reuse of its id.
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


def parts_of(value: Any) -> list[tuple[str, object]]:
    """The items and attributes of an object, each with the step that leads to it."""
    kind = type(value)  # Unlike `isinstance`, this runs none of a proxy's code.
    parts: list[tuple[str, object]] = []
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


def follow(value: object, steps: Iterable[str]) -> object:
    """The part that the steps lead to, or None."""
    for step in steps:
        value = dict(parts_of(value)).get(step)
    return value


def cells_of(function: types.FunctionType) -> Iterator[tuple[str, types.CellType]]:
    return zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)


def inside(cell: types.CellType) -> list[object]:
    """A list of the one value in a closure's cell, or an empty list if the cell has none."""
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def _numbered(items: Iterable[object]) -> list[tuple[str, object]]:
    return [(f"[{i}]", item) for i, item in zip(range(MOST_ITEMS), items, strict=False)]


@cached_by_class
def _is_atomic(cls: type) -> bool:
    return issubclass(cls, ATOMS)
