"""Objects whose settings can be assigned while they are in use."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from garage_lite.core import settings, tree
from garage_lite.core.blueprint import Configurable
from garage_lite.core.errors import ConfigError
from garage_lite.core.naming import cached_by_class
from garage_lite.core.state import is_stateful, named_fields


class Adjustable(Configurable):
    """An object whose settings can be assigned after it is built.

    An assignment either acts as if the constructor had been given that value, or raises
    `ConfigError`. A setting that is read where it is used needs no extra code. Override
    `check_settings` for settings that depend on each other, and `apply_setting` to pass a new value
    on to a part. Snapshots keep what was assigned, including replaced parts.
    """

    #: The settings that cannot change after construction. The lists of the bases are added.
    fixed_settings: ClassVar[tuple[str, ...]] = ()

    # The names that a user has assigned. It is None while the object sets itself up.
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

    # Hidden from type checkers, which would otherwise accept an assignment to a misspelt setting.
    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if self._assigned is not None and name in setting_types(type(self)):
                self._assign_setting(name, value)
                return
            is_state = self._assigned is not None and name in named_fields(type(self))
            if is_state and _replaces_part(vars(self).get(name), value):
                self._replace_part(name, value)
            else:
                super().__setattr__(name, value)

    def _replace_part(self, name: str, part: object) -> None:
        """Handle a user's assignment to a stateful part, such as an optimizer."""
        super().__setattr__(name, part)
        self._remember_assignment(name)

    def _remember_assignment(self, name: str) -> None:
        self._assigned = frozenset({name, *(self._assigned or ())})

    def _assign_setting(self, name: str, value: object) -> None:
        """Check and apply a user's assignment. If that fails, the attributes are put back."""
        value = settings.check(name, _as_python_scalar(value), setting_types(type(self))[name])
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

    def _set_restored(self, name: str, value: object) -> None:
        """Assign a value from a snapshot, and remember it so that the next snapshot holds it."""
        setattr(self, name, value)
        if name in setting_types(type(self)) or name in named_fields(type(self)):
            self._remember_assignment(name)

    @contextlib.contextmanager
    def _setting_up(self) -> Iterator[None]:
        """A scope whose assignments are neither checked nor remembered as the user's."""
        assigned = self._assigned
        self._assigned = None
        try:
            yield
        except BaseException:
            # A subclass's `__setattr__` could fail on the half-made parts, and hide this error.
            vars(self)["_assigned"] = assigned
            raise
        self._assigned = assigned


@cached_by_class
def setting_types(cls: type) -> dict[str, Any]:
    """The annotation of each setting, by name.

    It reads the bases too, because a subclass from an old pickle may lack their newer fields.
    """
    bases = [base for base in reversed(cls.__mro__) if dataclasses.is_dataclass(base)]
    return {field.name: field.type for base in bases for field in dataclasses.fields(base)}


def _as_python_scalar(value: object) -> object:
    """The number in a tensor or an array without axes. Any other value is returned unchanged."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return value.item()
    return value


def _replaces_part(old: object, new: object) -> bool:
    """Whether assigning `new` would drop a stateful object that `old` is or holds."""
    if old is None or type(old) in (bool, int, float):
        return False
    parts = tree.leaves(old)
    are_the_same = list(map(id, parts)) == list(map(id, tree.leaves(new)))
    return any(map(is_stateful, parts)) and not are_the_same
