"""Objects whose settings can be assigned while they are in use."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar

from garage_lite.core import settings, tree
from garage_lite.core.blueprint import Configurable
from garage_lite.core.errors import ConfigError
from garage_lite.core.naming import cached_by_class
from garage_lite.core.state import is_stateful, named_fields


class Adjustable(Configurable):
    """Obeys an assignment to a setting as if the constructor had got that value, or refuses it.

    A setting that is read where it is used needs no code. A subclass checks settings that depend
    on each other in `check_settings`, and passes on those that a part keeps in `apply_setting`.
    Snapshots keep what was assigned, replaced parts included.
    """

    #: The settings that cannot change after construction. The lists of the bases are added.
    fixed_settings: ClassVar[tuple[str, ...]] = ()

    # None while the object sets itself up, when assignments are its own and not a user's.
    _assigned: frozenset[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_settings()
        self._assigned = frozenset()

    def check_settings(self) -> None:
        """Raise `ConfigError` if the settings do not go together, and fill in those left out.

        It runs in the constructor, before any part is made, and after each assignment.
        """

    def apply_setting(self, name: str) -> None:
        """Bring the parts in line with a setting that was just assigned and checked."""

    def __setattr__(self, name: str, value: Any) -> None:
        if self._assigned is not None and name in setting_types(type(self)):
            self._assign_setting(name, value)
            return
        is_named = self._assigned is not None and name in named_fields(type(self))
        if is_named and _replaces_part(vars(self).get(name), value):
            self._replace_part(name, value)
        else:
            super().__setattr__(name, value)

    def _replace_part(self, name: str, part: Any) -> None:
        super().__setattr__(name, part)
        self._remember_assignment(name)

    def _remember_assignment(self, name: str) -> None:
        self._assigned = frozenset({name, *(self._assigned or ())})

    def _assign_setting(self, name: str, value: Any) -> None:
        if getattr(value, "shape", None) == () and hasattr(value, "item"):  # Such as a tensor.
            value = value.item()
        value = settings.check(name, value, setting_types(type(self))[name])
        old = getattr(self, name)
        if value is old or (type(value) in (bool, int, float, str) and value == old):
            return
        if any(name in vars(base).get("fixed_settings", ()) for base in type(self).__mro__):
            kind = type(self).__name__
            raise ConfigError(f"{name} cannot change in a {kind} that is built: make a new {kind}.")
        before = dict(vars(self))
        try:
            with self._setting_up():
                super().__setattr__(name, value)
                self.check_settings()
                self.apply_setting(name)
        except Exception:
            vars(self).update(before)
            raise
        self._remember_assignment(name)

    def _set_restored(self, name: str, value: Any) -> None:
        """Assign what a snapshot holds, so that the next one holds it too."""
        setattr(self, name, value)
        if name in setting_types(type(self)) or name in named_fields(type(self)):
            self._remember_assignment(name)

    @contextlib.contextmanager
    def _setting_up(self) -> Iterator[None]:
        """A scope whose assignments are neither checked nor remembered as the user's."""
        assigned, self._assigned = self._assigned, None
        try:
            yield
        except BaseException:
            # A subclass's `__setattr__` could fail on the half-made parts, and hide this error.
            vars(self)["_assigned"] = assigned
            raise
        self._assigned = assigned


@cached_by_class
def setting_types(cls: type) -> dict[str, Any]:
    """The annotation of each field. A stored subclass may predate some fields of its bases."""
    bases = [base for base in reversed(cls.__mro__) if dataclasses.is_dataclass(base)]
    return {field.name: field.type for base in bases for field in dataclasses.fields(base)}


def _replaces_part(old: Any, new: Any) -> bool:
    if old is None or type(old) in (bool, int, float):
        return False
    parts = tree.leaves(old)
    are_the_same = list(map(id, parts)) == list(map(id, tree.leaves(new)))
    return any(map(is_stateful, parts)) and not are_the_same
