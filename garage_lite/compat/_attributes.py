"""Obeys or refuses what users assign to the attributes of garage's classes."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from garage_lite.core import ConfigError
from garage_lite.core.naming import cached_by_class


@dataclasses.dataclass(frozen=True)
class Refusal:
    """Why a name cannot be assigned. The text follows `Class.name` in the error."""

    text: str


#: For each of garage's names, the path of the attribute that it stands for, or a refusal.
Table = Mapping[str, str | Refusal]

_NOT_KEPT = Refusal(
    "is garage's, and nothing here reads it. Pass the setting to the constructor, or change it on "
    "to_core(), which has the core's settings. For a value of your own, choose another name."
)


def refused(names: str, refusal: Refusal = _NOT_KEPT) -> Table:
    """A part of a table, from names with spaces between them."""
    return dict.fromkeys(names.split(), refusal)


class GarageAttributes:
    """Gives an object the attributes of garage's class, as far as they can have an effect.

    A name with a path is read and assigned there. One with a refusal keeps the value that the
    constructor gave it, if any. All other names are ordinary attributes.
    """

    #: The tables of the bases are added.
    _garage_attributes: ClassVar[Table] = {}

    @property
    def _is_built(self) -> bool:
        """Until then the table does not apply to assignments."""
        return True

    def __setattr__(self, name: str, value: Any) -> None:
        entry = table_of(type(self)).get(name)
        if entry is None or not self._is_built:
            super().__setattr__(name, value)
        elif isinstance(entry, str) and (place := self._place_of(entry)):
            setattr(*place, value)
        elif not (hasattr(self, name) and _is_same(getattr(self, name), value)):
            raise ConfigError(self._refusal_of(name))

    if not TYPE_CHECKING:  # Or a type checker would accept every misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            entry = table_of(type(self)).get(name)
            if entry is None or not self._is_built:
                return object.__getattribute__(self, name)  # For Python's own error.
            if isinstance(entry, str) and (place := self._place_of(entry)):
                return getattr(*place)
            raise AttributeError(self._refusal_of(name))

    def _place_of(self, path: str) -> tuple[object, str] | None:
        """The path's last holder and name, or None if the object was built without that."""
        *holders, name = path.split(".")
        holder = functools.reduce(getattr, holders, self)
        return (holder, name) if holder is self or hasattr(holder, name) else None

    def _refusal_of(self, name: str) -> str:
        entry = table_of(type(self))[name]
        refusal = entry if isinstance(entry, Refusal) else _NOT_KEPT
        return f"{type(self).__name__}.{name} {refusal.text}"


@cached_by_class
def table_of(cls: type) -> Table:
    tables = [vars(base).get("_garage_attributes", {}) for base in reversed(cls.__mro__)]
    return {name: entry for table in tables for name, entry in table.items()}


def _is_same(old: object, new: object) -> bool:
    return old is new or (
        isinstance(new, str | int | float) and type(old) is type(new) and old == new
    )
