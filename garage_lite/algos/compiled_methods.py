"""Compiles an algorithm's methods, and compiles them again when what they read has changed."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np

from garage_lite.core import Tensor
from garage_lite.core.adjustable import setting_types
from garage_lite.core.attributes import library_names, package_of
from garage_lite.core.errors import ConfigError, unknown_name
from garage_lite.core.naming import cached_by_class
from garage_lite.core.object_graph import CODE, SCALARS
from garage_lite.core.python_values import summary
from garage_lite.core.schedules import value_at
from garage_lite.core.tree import Tree
from garage_lite.core.watching import watch

_T = TypeVar("_T")
Function = Callable[..., Tree]


class CompiledMethods:
    """A compiled method holds the attributes that it read as constants, except for schedules.

    Those are passed in with each call, so that they can change without a new compilation. It also
    watches inside the user's lists, dicts and objects that it read.

    Attributes:
        progress: How far the run is, from 0 to 1.
        is_tracing: Whether the Python of a compiled method is running.
    """

    def __init__(self, owner: Any, schedule_names: list[str]) -> None:
        self._owner, self._schedule_names = owner, schedule_names
        self._cache: dict[Hashable, Any] = {}
        self._read: set[str] = set()
        self._our_names = _names_of_library(type(owner))
        self._traced_values: Tensor | None = None
        self._users_objects: dict[str, tuple[Any, object]] = {}  # Each with its first summary.
        self._ran_python: bool | None = None
        self.progress, self.is_tracing = 0.0, False

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What `make` gave for this key, unless it has been forgotten since."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def compile(self, method: Function, compiler: Callable[[Function], Function]) -> Function:
        compiled = compiler(self.taking_schedules(method))
        return lambda *inputs: compiled(*inputs, self.schedule_values())

    def taking_schedules(self, method: Function) -> Function:
        """The method as a compiler needs it, with `schedule_values()` as one more argument."""

        def traced(*inputs: Tree) -> Tree:
            with self.in_precision(), self._tracing(inputs[-1]):
                return method(*inputs[:-1])

        return traced

    def in_precision(self) -> contextlib.AbstractContextManager[object]:
        """A scope with the algorithm's `precision`, which a compiled method is in already."""
        if self.is_tracing:
            return contextlib.nullcontext()
        return self._owner.backend.computing_in(self._owner.precision)

    def noting_runs(self, method: Function) -> Function:
        def noted(*inputs: Tree) -> Tree:
            if self._ran_python is not None:
                self._ran_python = True
            return method(*inputs)

        return noted

    def take_ran_python(self) -> bool | None:
        """Whether a method under `noting_runs` has run since the last call. None at the first."""
        ran_python, self._ran_python = self._ran_python, False
        return ran_python

    def schedule_values(self) -> Tensor:
        if self.is_tracing:
            return self._traced_values
        schedules = [getattr(self._owner, name) or 0.0 for name in self._schedule_names]
        return np.array([value_at(each, self.progress) for each in schedules], np.float32)

    def scheduled(self, name: str) -> Any:
        if name not in self._schedule_names:
            raise ConfigError(
                f"{unknown_name('schedule', name, self._schedule_names)} To add one, declare it as "
                f"`{name}: Schedule = ...` in a class under @configurable."
            )
        if self.is_tracing:
            return self._traced_values[self._schedule_names.index(name)]  # type: ignore[index]
        return value_at(getattr(self._owner, name), self.progress)

    def notice_assignment(self, name: str) -> None:
        if name in self._read:
            self.forget()

    def notice_read(self, name: str, value: Any) -> None:
        self._read.add(name)
        if name in self._our_names or type(value) in SCALARS or isinstance(value, CODE):
            return
        if name not in self._users_objects:
            self._users_objects[name] = value, summary(value)
            watch((id(self), name), lambda: functools.partial(summary, value))

    def refuse_unless_python_runs(self, problem: str) -> None:
        if not self._owner.backend.keep_in_framework_python():
            raise ConfigError(
                f"{type(self._owner).__name__}.{problem} in a compiled method, whose Python does "
                "not run at every step. Do that in prepare or update, take random numbers from "
                "draw_noise or with_extras, and return results as metrics."
            )

    def forget(self) -> None:
        self._cache, self._read = {}, set()

    @contextlib.contextmanager
    def _tracing(self, values: Tensor) -> Iterator[None]:
        if self.is_tracing:
            yield
            return
        cls = type(self._owner)
        self._traced_values, self.is_tracing = values, True
        # Only for now, since noting every read would slow the loop around the update down.
        object.__setattr__(self._owner, "__class__", _noting_reads(cls))
        try:
            yield
        finally:
            object.__setattr__(self._owner, "__class__", cls)
            self._traced_values, self.is_tracing = None, False
            read, self._users_objects = self._users_objects, {}
        for name, (value, before) in read.items():
            if summary(value) != before:
                self.refuse_unless_python_runs(f"{name} changes")


@cached_by_class
def _names_of_library(cls: type) -> frozenset[str]:
    ours = [base for base in cls.__mro__ if package_of(base) == "garage_lite"]
    declared = ({*dir(base), *setting_types(base)} for base in ours)
    return library_names(cls).union(*declared, ["_constructor_call"])


@cached_by_class
def _noting_reads(cls: type) -> type:
    """A subclass that tells its `_compiled_methods` which attributes are read."""

    @functools.wraps(cls.__getattribute__)
    def get_attribute(self: Any, name: str) -> Any:
        value = cls.__getattribute__(self, name)  # type: ignore[call-arg]
        object.__getattribute__(self, "_compiled_methods").notice_read(name, value)
        return value

    members = {"__getattribute__": get_attribute, "__module__": cls.__module__, "__slots__": ()}
    return type(cls)(cls.__name__, (cls,), members)
