"""Compiles an algorithm's methods, and compiles them again when what they read has changed."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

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

if TYPE_CHECKING:
    from garage_lite.algos.algorithm import Algorithm

_T = TypeVar("_T")
Function = Callable[..., Tree]


class CompiledMethods:
    """Caches an algorithm's compiled methods, and drops them when a value they read changes.

    A compiled method holds the attributes that it read as constants. So this class records which
    attributes are read while the method is traced, and also watches the contents of the user's
    lists, dicts and objects among them. Schedules change all the time, so their values are passed
    in with each call instead.

    Attributes:
        progress: How far the run is, from 0 to 1.
        is_tracing: Whether the Python of a compiled method is running.
    """

    def __init__(self, owner: "Algorithm", schedule_names: list[str]) -> None:
        self._owner = owner
        self._schedule_names = schedule_names
        self._cache: dict[Hashable, Any] = {}
        self._read: set[str] = set()
        self._our_names = _names_of_library(type(owner))
        self._traced_values: Tensor | None = None
        # The user's objects that the running method has read, each with a summary of it back then.
        self._users_objects: dict[str, tuple[object, object]] = {}
        self._ran_python: bool | None = None
        self.progress = 0.0
        self.is_tracing = False

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """The cached value for this key. `make` is called if there is none."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def compile(self, method: Function, compiler: Callable[[Function], Function]) -> Function:
        compiled = compiler(self.taking_schedules(method))
        return lambda *inputs: compiled(*inputs, self.schedule_values())

    def taking_schedules(self, method: Function) -> Function:
        """Wrap a method for a compiler: its last argument is then `schedule_values()`."""

        def traced(*inputs: Tree) -> Tree:
            with self.in_precision(), self._tracing(inputs[-1]):
                return method(*inputs[:-1])

        return traced

    def in_precision(self) -> contextlib.AbstractContextManager[object]:
        """A scope that computes in the algorithm's `precision`. Compiled methods are in one."""
        if self.is_tracing:
            return contextlib.nullcontext()
        return self._owner.backend.computing_in(self._owner.precision)

    def noting_runs(self, method: Function) -> Function:
        """Wrap a method so that `take_ran_python` can tell when its Python code has run."""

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
        """The present value of every schedule, as one vector. A setting of None counts as 0."""
        if self.is_tracing:
            return self._traced_values
        schedules = [getattr(self._owner, name) or 0.0 for name in self._schedule_names]
        return np.array([value_at(each, self.progress) for each in schedules], np.float32)

    def scheduled(self, name: str) -> float | Tensor:
        if name not in self._schedule_names:
            raise ConfigError(
                f"{unknown_name('schedule', name, self._schedule_names)} To add one, declare it as "
                f"`{name}: Schedule = ...` in a class under @configurable."
            )
        if self.is_tracing:
            return self.schedule_values()[self._schedule_names.index(name)]
        return value_at(getattr(self._owner, name), self.progress)

    def notice_assignment(self, name: str) -> None:
        if name in self._read:
            self.forget()

    def notice_read(self, name: str, value: object) -> None:
        self._read.add(name)
        if name in self._our_names or type(value) in SCALARS or isinstance(value, CODE):
            return
        if name not in self._users_objects:
            self._users_objects[name] = value, summary(value)
            watch((id(self), name), lambda: functools.partial(summary, value))

    def refuse_unless_python_runs(self, problem: str) -> None:
        """Deal with a side effect in a compiled method: run it in Python from now on, or raise."""
        if not self._owner.backend.keep_in_framework_python():
            raise ConfigError(
                f"{type(self._owner).__name__}.{problem} in a compiled method, whose Python does "
                "not run at every step. Do that in prepare or update, take random numbers from "
                "draw_noise or with_extras, and return results as metrics."
            )

    def forget(self) -> None:
        """Drop all compiled methods, so that each is compiled again at its next use."""
        self._cache = {}
        self._read = set()

    @contextlib.contextmanager
    def _tracing(self, values: Tensor) -> Iterator[None]:
        """A scope for running a compiled method's Python, which records the attributes it reads."""
        if self.is_tracing:
            yield
            return
        cls = type(self._owner)
        self._traced_values = values
        self.is_tracing = True
        # The class is swapped only while tracing, because a permanent `__getattribute__` would slow
        # down every attribute access in the training loop.
        object.__setattr__(self._owner, "__class__", _noting_reads(cls))
        try:
            yield
        finally:
            object.__setattr__(self._owner, "__class__", cls)
            self._traced_values = None
            self.is_tracing = False
            read, self._users_objects = self._users_objects, {}
        for name, (value, before) in read.items():
            if summary(value) != before:
                self.refuse_unless_python_runs(f"{name} changes")


@cached_by_class
def _names_of_library(cls: type) -> frozenset[str]:
    """The attribute names of an algorithm that come from this library, and not from the user."""
    ours = [base for base in cls.__mro__ if package_of(base) == "garage_lite"]
    declared = ({*dir(base), *setting_types(base)} for base in ours)
    return library_names(cls).union(*declared, ["_constructor_call"])


@cached_by_class
def _noting_reads(cls: type[object]) -> type:
    """A subclass that tells its `_compiled_methods` which attributes are read."""

    @functools.wraps(cls.__getattribute__)
    def get_attribute(self: "Algorithm", name: str) -> object:
        value = cls.__getattribute__(self, name)
        object.__getattribute__(self, "_compiled_methods").notice_read(name, value)
        return value

    members = {"__getattribute__": get_attribute, "__module__": cls.__module__, "__slots__": ()}
    metaclass: type[type] = type(cls)
    return metaclass(cls.__name__, (cls,), members)
