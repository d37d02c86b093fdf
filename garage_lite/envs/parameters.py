"""Reads and sets the values that an env's layers hold, by paths that are equal in any process."""

import contextlib
import enum
import functools
import logging
import types
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import gymnasium
import numpy as np

from garage_lite.core import EnvSpec, bytecode
from garage_lite.core.fingerprint import SCALARS, fingerprint, kind_of
from garage_lite.core.naming import cached_by_class
from garage_lite.envs import chain
from garage_lite.envs.simulators import Simulator, find_simulator

#: A layer's position from the top, its class's name, an attribute, and any keys further in.
#: An example is ("2", "Maze", "rewards", "goal").
Path: TypeAlias = tuple[str, ...]
#: The length of a path that ends at a layer's own attribute.
ATTRIBUTE_LENGTH = 3

#: At each depth, the most entries that a dict or object may have and still be read one by one.
#: A larger one counts as a single value.
_MAX_ENTRIES = (200, 50)
_NOT_PARAMETERS = {
    "_np_random",
    "_np_random_seed",
    "_constructor_call",
    "_as_made",
    "_is_from_snapshot",
    "render_mode",
}
_OPAQUE = (
    *(type, enum.Enum, types.ModuleType, types.FunctionType, types.MethodType, functools.partial),
    *(logging.Logger, gymnasium.Space, EnvSpec),
)


class Parameter(NamedTuple):
    """A value with its fingerprint. `holder` is the dict or simulator that holds the value."""

    value: object
    text: str
    holder: dict[str, object] | Simulator | None


def read(env: object, first_position: int = 0) -> dict[Path, Parameter]:
    """Read each layer's attributes, and the entries of the dicts and objects among them."""
    found: dict[Path, Parameter] = {}
    layers = list(chain.layers(env))
    simulator = find_simulator(layers[-1])
    for position, layer in enumerate(layers, first_position):
        path = str(position), type(layer).__name__
        skipped = set(_NOT_PARAMETERS)
        if simulator and layer is simulator.env:
            skipped.update(simulator.native_attributes())
            for name, value in simulator.parameters():
                found[*path, name] = Parameter(value, fingerprint(value), simulator)
        found.update(_entries(chain.attributes(layer), path, set(map(id, layers)), skipped))
    return found


def assign(parameters: dict[Path, Parameter], env: object, path: Path, value: object) -> bool:
    """Set a value, given the env's `parameters` as they are now. Returns whether it had a place."""
    if path in parameters:
        holder = parameters[path].holder
    elif len(path) == ATTRIBUTE_LENGTH:
        holder = chain.attributes(layer_of(env, path))
    else:
        holder = _contents(parameters[path[:-1]].value) if path[:-1] in parameters else None
    held = parameters[path].value if path in parameters else None
    if isinstance(held, np.ndarray) and _is_view_that_can_hold(held, value):
        held[...] = value  # Written in place, so that it stays a view.
    elif isinstance(holder, dict):
        holder[path[-1]] = value
    elif holder is not None:
        holder.set_parameter(path[-1], value)
    return holder is not None


def remove(parameters: dict[Path, Parameter], path: Path) -> None:
    """Delete an entry from the dict that holds it."""
    if isinstance(holder := parameters[path].holder, dict):
        del holder[path[-1]]


def _is_view_that_can_hold(held: np.ndarray, new: object) -> bool:
    if not isinstance(new, np.ndarray):
        return False
    is_alike = (held.shape, held.dtype) == (new.shape, new.dtype)
    return is_alike and held.base is not None and held.flags.writeable


def layer_of(env: object, path: Path) -> object:
    return list(chain.layers(env))[int(path[0])]


@cached_by_class
def assigned_in_episodes(cls: type) -> frozenset[str]:
    """The attributes that the code of stepping, resetting and choosing a task assigns."""
    codes = _code_reached(cls, ("step", "step_values", "reset", "set_task"))
    return frozenset().union(*map(bytecode.attributes_assigned, codes))


@cached_by_class
def may_draw_when_made(cls: type) -> bool:
    """Whether a class's constructor uses a name that suggests randomness, such as `rng`."""
    names = " ".join(n for c in _code_reached(cls, ["__init__"]) for n in bytecode.names_used(c))
    return any(word in names.lower() for word in ("rand", "rng", "uuid", "temp", "time", "sample"))


def maybe_drawn(cls: type) -> frozenset[str]:
    """The attributes that a constructor may draw at random: all that are not its arguments."""
    codes = list(_code_reached(cls, ["__init__"])) if may_draw_when_made(cls) else []
    arguments = {n for c in codes for n in c.co_varnames[: c.co_argcount + c.co_kwonlyargcount]}
    assigned = (name for code in codes for name in bytecode.attributes_assigned(code))
    return frozenset(name for name in assigned if name.lstrip("_") not in arguments)


def _code_reached(cls: type, methods: Iterable[str]) -> Iterator[types.CodeType]:
    """The code of these methods, and of every method of the class that they mention in turn."""
    waiting, seen = set(methods), set()
    while waiting:
        seen.add(name := waiting.pop())
        for base in cls.__mro__:
            if isinstance(method := vars(base).get(name), types.FunctionType):
                yield method.__code__
                waiting |= bytecode.names_used(method.__code__) - seen


def _entries(
    holder: dict[str, object], path: Path, outer: set[int], skipped: set[str] = _NOT_PARAMETERS
) -> Iterator[tuple[Path, Parameter]]:
    """The parameters in a dict. `outer` has the ids of the objects around it, to avoid cycles."""
    depth = len(path) - 2
    for name, value in list(holder.items()):
        if name in skipped or id(value) in outer or (name == "env_or_id" and depth == 0):
            continue
        inner = _contents(value) if depth < len(_MAX_ENTRIES) else None
        if inner is None or len(inner) > _MAX_ENTRIES[depth]:
            yield (*path, name), Parameter(value, fingerprint(value), holder)
        else:
            yield (*path, name), Parameter(value, f"a {kind_of(value)}", holder)
            yield from _entries(inner, (*path, name), outer | {id(value)})


def _contents(value: object) -> dict[str, object] | None:
    """The entries of a dict or the attributes of an object. None if the value counts as a whole."""
    with contextlib.suppress(Exception):  # A proxy's own code may raise anything.
        is_array = hasattr(type(value), "__array__")
        if is_array or isinstance(value, (*SCALARS, list, tuple, *_OPAQUE)):
            return None
        inner = value if isinstance(value, dict) else vars(value)
        if isinstance(inner, dict) and all(type(key) is str for key in inner):
            return inner
    return None
