"""Named state: what changes in an object, as a tree of named arrays and JSON values."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, Protocol, TypeAlias, TypeGuard

import numpy as np

from garage_lite.core import tree
from garage_lite.core.errors import StateError
from garage_lite.core.naming import cached_by_class

State: TypeAlias = dict[str, Any]

_borrowing = contextvars.ContextVar("borrowing", default=False)


class HasState(Protocol):
    """Any object with these two methods, whether or not it inherits from `Stateful`."""

    def get_state(self) -> State: ...

    def set_state(self, state: State, /) -> None: ...


class Stateful:
    """An object whose state can be saved with `get_state` and restored with `set_state`.

    A subclass lists its changing attributes in `state_fields`; the lists of its bases are added
    to its own. A field holds arrays, JSON values, NumPy generators or other stateful objects,
    alone or in dicts, lists and tuples. It is stored under its name less leading underscores, so
    that name is part of the file format.

    Naming an attribute makes it portable between back ends and free of pickles. A snapshot keeps
    the other attributes too, except those listed in `transient_fields`.
    """

    state_fields: ClassVar[tuple[str, ...]] = ()
    transient_fields: ClassVar[tuple[str, ...]] = ()

    def get_state(self) -> State:
        """A copy of the state, which later use of this object does not change."""
        fields = named_fields(type(self))
        return {name.lstrip("_"): capture(getattr(self, name)) for name in fields}

    def set_state(self, state: State) -> None:
        """Continue from a state given by an object that was built with the same arguments."""
        fields = named_fields(type(self))
        if missing := [name.lstrip("_") for name in fields if name.lstrip("_") not in state]:
            raise StateError(
                f"This is not the state of a {type(self).__name__}: it lacks {missing}."
            )
        for name in fields:
            current = getattr(self, name)
            restored = restore(current, state[name.lstrip("_")])
            if restored is not current:
                setattr(self, name, restored)


@cached_by_class
def named_fields(cls: type) -> tuple[str, ...]:
    """The `state_fields` of a class and of its bases."""
    bases = reversed(cls.__mro__)
    return tuple(dict.fromkeys(f for base in bases for f in vars(base).get("state_fields", ())))


@dataclasses.dataclass(frozen=True)
class Pickled:
    """A pickle inside a state. Files store it as code, so it needs `allow_pickle` to be read.

    Stored files name this class, so it must stay here.
    """

    data: bytes = dataclasses.field(repr=False)


def is_stateful(value: object) -> TypeGuard[HasState]:
    """Whether a value has `get_state` and `set_state`, whatever its base class."""
    return hasattr(type(value), "get_state") and hasattr(type(value), "set_state")


def capture(value: object) -> Any:
    """A copy of the state of any value that a state field may hold."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray):
        return value if _borrowing.get() else value.copy()
    if isinstance(value, np.generic | Pickled):
        return value
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if is_stateful(value):
        return value.get_state()
    if isinstance(value, dict):
        return {key: capture(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [capture(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    raise StateError(
        f"A state cannot hold a {type(value).__name__}: use arrays, JSON values, NumPy "
        "generators, or objects with get_state and set_state."
    )


def restore(current: object, state: Any) -> Any:
    """The inverse of `capture`. Generators and stateful objects in `current` are set in place."""
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = state
        return current
    if is_stateful(current):
        current.set_state(state)
        return current
    if isinstance(state, dict):
        known = current if isinstance(current, dict) else {}
        return {key: restore(known.get(key), item) for key, item in state.items()}
    if isinstance(state, list | tuple):
        if isinstance(current, list | tuple) and len(current) == len(state):
            return type(state)(map(restore, current, state))
        return type(state)(restore(None, item) for item in state)
    return state.copy() if isinstance(state, np.ndarray) else state


def generators_in(value: object) -> Iterator[np.random.Generator]:
    """Every generator among the state fields of a value and of its parts."""
    for leaf in tree.leaves(value):
        if isinstance(leaf, np.random.Generator):
            yield leaf
        elif isinstance(leaf, Stateful):
            yield from generators_in([getattr(leaf, name) for name in named_fields(type(leaf))])


@contextlib.contextmanager
def borrowing() -> Iterator[None]:
    """States taken in this scope share live arrays, so that saving needs no second replay buffer.

    Use them before the objects change again.
    """
    token = _borrowing.set(True)
    try:
        yield
    finally:
        _borrowing.reset(token)
