"""Forwards or refuses the attributes of garage's classes, such as `algo._discount`.

garage's users change settings by assigning private attributes. The settings live in the core's
objects here, so such an assignment would silently do nothing unless it were forwarded.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from garage_lite.core import ConfigError
from garage_lite.core.naming import cached_by_class


@dataclasses.dataclass(frozen=True)
class Refusal:
    """Why a name cannot be assigned. The text follows `Class.name` in the error."""

    text: str


#: Maps each of garage's attribute names to a dotted path, such as "core.discount", or a refusal.
AttributeTable: TypeAlias = Mapping[str, str | Refusal]

_NOT_KEPT = Refusal(
    "is an attribute of garage's that has no effect here. Pass the setting to the constructor, or "
    "change it on the object that to_core() returns. For a value of your own, choose another name."
)


def refused(names: str, refusal: Refusal = _NOT_KEPT) -> AttributeTable:
    """Entries of an `AttributeTable` that refuse each of the space-separated names."""
    return dict.fromkeys(names.split(), refusal)


class GarageAttributes:
    """Gives an object the attributes of garage's class, by the table `_garage_attributes`.

    Reading or assigning a name that has a path reads or assigns the attribute at that path. A
    refused name cannot be given a new value, but keeps any that the constructor gave it. All other
    names are ordinary attributes.
    """

    #: A subclass's table adds to those of its bases.
    _garage_attributes: ClassVar[AttributeTable] = {}

    @property
    def _is_built(self) -> bool:
        """Whether the table applies yet. It does not while a constructor is still assigning."""
        return True

    # Type checkers see this method, so that they accept assignments to the table's names.
    def __setattr__(self, name: str, value: object) -> None:
        entry = attribute_table(type(self)).get(name)
        if entry is None or not self._is_built:
            super().__setattr__(name, value)
        elif isinstance(entry, str) and (place := self._owner_and_name(entry)):
            setattr(*place, value)
        elif not (hasattr(self, name) and _is_same(getattr(self, name), value)):
            raise ConfigError(self._refusal_message(name))

    if not TYPE_CHECKING:  # Hidden, or type checkers would accept every misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            entry = attribute_table(type(self)).get(name)
            if entry is None or not self._is_built:
                return object.__getattribute__(self, name)  # Raises the usual error.
            if isinstance(entry, str) and (place := self._owner_and_name(entry)):
                return getattr(*place)
            raise AttributeError(self._refusal_message(name))

    def _owner_and_name(self, path: str) -> tuple[object, str] | None:
        """For the path "core.discount", the pair `(self.core, "discount")`.

        None if that object has no such attribute, as when an optional feature is off.
        """
        *holders, name = path.split(".")
        holder = functools.reduce(getattr, holders, self)
        return (holder, name) if holder is self or hasattr(holder, name) else None

    def _refusal_message(self, name: str) -> str:
        entry = attribute_table(type(self))[name]
        refusal = entry if isinstance(entry, Refusal) else _NOT_KEPT
        return f"{type(self).__name__}.{name} {refusal.text}"


@cached_by_class
def attribute_table(cls: type) -> AttributeTable:
    """The class's `_garage_attributes`, merged with those of its bases."""
    tables = [vars(base).get("_garage_attributes", {}) for base in reversed(cls.__mro__)]
    return {name: entry for table in tables for name, entry in table.items()}


def _is_same(old: object, new: object) -> bool:
    """Whether assigning `new` would change nothing. Arrays and networks compare by identity."""
    return old is new or (
        isinstance(new, str | int | float) and type(old) is type(new) and old == new
    )
