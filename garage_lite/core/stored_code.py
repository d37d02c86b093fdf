"""Classes and functions that a pickle holds by value: a script's own, local ones and lambdas.

cloudpickle stores their compiled code. Here each also says which Python compiled it and where it
was written, so that loading can refuse it, or take the script's definition of today in its place.
Stored pickles call `build_code`, `define` and `fill` by their full names, so they must stay here.
"""

import contextlib
import contextvars
import gc
import pickle
import random
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from garage_lite.core import bytecode, sources
from garage_lite.core.errors import GarageLiteError, StorageError, warn_caller
from garage_lite.core.fingerprint import fingerprint
from garage_lite.core.sources import Source

Definition: TypeAlias = type | types.FunctionType

#: The advice that ends most errors about changed code.
SET_UP_FIRST = "build the parts as the run did, call runner.setup, and then runner.restore"
_QUALNAME_POSITION = 12  # The position of `co_qualname` among the arguments of `CodeType`.


class ChangedCodeError(StorageError):
    """A stored object does not fit today's code, or this version of Python."""


class Origin(NamedTuple):
    """Where a definition was written. `name` is set if the script held it under that name."""

    source: Source
    name: str | None
    python: str | None

    @property
    def is_old(self) -> bool:
        """Whether this origin was guessed, because the pickle is of version 0.1."""
        return self.source.digest == sources.UNKNOWN_DIGEST


class ForeignCode:
    """Stands in for code that another Python compiled, which would crash this one."""

    def __init__(self, name: str, python: str | None) -> None:
        self.co_qualname = name
        self._python = python

    def refuse(self) -> NoReturn:
        other = "another version of Python"
        fix = "Use that one, which the run's config.json names"
        if self._python:
            other = f"Python {self._python}"
            fix = f"Use {other}, or call this from the script that has the code at its top level"
        raise ChangedCodeError(
            f"The stored code of {self.co_qualname} was compiled by {other}, and cannot run under "
            f"Python {bytecode.PYTHON}. {fix}. To move a run to this Python, {SET_UP_FIRST}."
        )


class Reading:
    """The loading of some pickles that belong together, such as those of one snapshot.

    It is a scope, which may be nested. At its end it checks the stored code that is still in use.

    Args:
        python: The version that wrote them, for old pickles that do not name it themselves.
        is_resume: Whether they continue a run, which takes in the fixes made to its script.
        builds_parts: Whether the run's parts come from the pickles too, and not from `setup`.
    """

    def __init__(
        self, python: str | None = None, *, is_resume: bool = False, builds_parts: bool = False
    ) -> None:
        self.python = ".".join(python.split(".")[:2]) if python else None
        self.is_resume = is_resume
        self.builds_parts = builds_parts
        #: Today's definitions that were used in place of stored ones.
        self.replacements: set[Definition] = set()
        #: The classes whose stored objects were made by another `__init__` than today's.
        self.changed_constructors: set[type] = set()
        self._foreign: list[weakref.ref[ForeignCode]] = []
        self._outdated: list[tuple[weakref.ref[Definition], Origin]] = []
        self._changed_globals: set[str] = set()
        self._warned_of: set[str] = set()
        self._tokens: list[contextvars.Token[Reading | None]] = []

    def __enter__(self) -> None:
        self._tokens.append(_reading.set(self))

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        _reading.reset(self._tokens.pop())
        if failure is None and not self._tokens:
            self._check_what_is_in_use()

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned_of:
            self._warned_of.add(subject)
            warn_caller(message)

    def _check_what_is_in_use(self) -> None:
        """Refuse another Python's code, and warn of outdated code, if any is still in use."""
        if self._foreign or self._outdated:
            gc.collect()  # Frees the stored code that today's has replaced.
        for reference in self._foreign:
            if code := reference():
                code.refuse()
        names: dict[str, set[str]] = {}
        needing_setup = set()
        for kept, origin in self._outdated:
            if (definition := kept()) is not None:
                name = (origin.name or "").partition(".")[0] or definition.__qualname__
                names.setdefault(origin.source.file, set()).add(name)
                if origin.name is None or origin.is_old:
                    needing_setup.add(origin.source.file)
        for file, outdated in names.items():
            fix = SET_UP_FIRST
            if file not in needing_setup:
                fix = (
                    "call garage_lite.resume(folder) in that file, below the definition; or else "
                    f"{SET_UP_FIRST}"
                )
            self.warn_once(
                file,
                f"The run goes on with its stored code of {_listed(outdated)} from {file}, not "
                f"with today's. To take in a change, {fix}.",
            )
        if self._changed_globals:
            self.warn_once(
                "globals",
                f"The run goes on with the script as it is today, where the values of "
                f"{_listed(self._changed_globals)} are not those of the snapshot. If the run "
                "itself changes them, keep them in attributes of the env or the algorithm.",
            )
        self._foreign, self._outdated = [], []


_reading: contextvars.ContextVar[Reading | None] = contextvars.ContextVar("reading", default=None)
_is_adopting = contextvars.ContextVar("is_adopting", default=False)

#: The definitions that were built from pickles, each with its origin if that is known.
_loaded: weakref.WeakKeyDictionary[Definition, Origin | None] = weakref.WeakKeyDictionary()
#: The definitions that this process made itself, and has pickled.
_own: weakref.WeakSet[Definition] = weakref.WeakSet()
#: Functions that refuse to run, since their code is another Python's.
_stand_ins: weakref.WeakSet[Callable[..., object]] = weakref.WeakSet()
#: In a worker, the definitions of the script that it works for, by file and name.
_adopted: dict[tuple[str, str | None], Definition] = {}


def current_reading(*, is_resume: bool = False) -> Reading:
    """The `Reading` that is in progress, or else a new one."""
    return _reading.get() or Reading(is_resume=is_resume)


@contextlib.contextmanager
def adopting() -> Iterator[None]:
    """A script's definitions that are loaded in this scope count as today's from then on."""
    token = _is_adopting.set(True)
    try:
        yield
    finally:
        _is_adopting.reset(token)


@contextlib.contextmanager
def explaining_changes() -> Iterator[None]:
    """Turn the errors that loading raises when code has changed into a `ChangedCodeError`."""
    try:
        yield
    except GarageLiteError:
        raise
    except (AttributeError, ImportError, NameError, TypeError) as error:
        raise ChangedCodeError(
            f"What is stored does not fit today's code: {type(error).__name__}: {error}. Undo "
            f"that change to the code, or, to continue a run, {SET_UP_FIRST}."
        ) from error


def is_stand_in(value: object) -> bool:
    """Whether the value replaces a stored function that another Python compiled."""
    return isinstance(value, types.FunctionType) and value in _stand_ins


def is_stored_version(cls: type, today: type) -> bool:
    """Whether a class came from a pickle, and today's code has another of its name."""
    return cls is not today and cls.__name__ == today.__name__ and cls in _loaded


def how_to_resume_with_a_fix(classes: Iterable[type]) -> str:
    """How to resume after fixing a bug in one of these classes, as the end of a sentence.

    It is just "resume", unless snapshots hold the class's old code.
    """
    for cls in classes:
        is_local = "<locals>" in cls.__qualname__
        origin = _origin_of(cls) if is_local or cls.__module__ == "__main__" else None
        if origin is not None:
            stored = f"Snapshots hold the code of {cls.__name__}"
            if origin.name is None or origin.is_old:
                return f"{SET_UP_FIRST}. {stored}, so resume alone would run it unfixed"
            return (
                f"call garage_lite.resume(folder) in the script that defines {cls.__name__}. "
                f"{stored}, so `garage-lite resume` would run it unfixed"
            )
    return "resume"


def reduce_definition(definition: Definition, reduced: tuple[Any, ...]) -> tuple[object, ...]:
    """Add the origin to cloudpickle's way of building a definition and then filling it in."""
    make, arguments, state, _, _, set_state = reduced
    if definition not in _loaded:
        _own.add(definition)
    origin = _origin_of(definition)
    stored = None if origin is None else (*origin.source, origin.name, origin.python)
    return define, (stored, make, arguments), (set_state, state), None, None, fill


def build_code(python: str | None, *arguments: Any) -> types.CodeType | ForeignCode:
    """A code object, or a `ForeignCode` if another Python compiled it.

    Stored pickles call this by its full name, so it must stay here.
    """
    if python in (None, bytecode.PYTHON):
        instructions = next(each for each in arguments if isinstance(each, bytes))
        if python or bytecode.fits_this_python(instructions):
            return types.CodeType(*arguments)
    code = ForeignCode(arguments[_QUALNAME_POSITION], python)
    if (reading := _reading.get()) is None:
        code.refuse()
    reading._foreign.append(weakref.ref(code))
    return code


def define(
    stored: tuple[Any, ...] | None, make: Callable[..., Definition], arguments: tuple[object, ...]
) -> Definition:
    """Make an empty class or function for `fill`, or return today's version in its place.

    Stored pickles call this by its full name, so it must stay here.

    Args:
        stored: The origin: file, digest, name and Python version. None if it is unknown.
        make: cloudpickle's function that makes the definition from the `arguments`.
    """
    origin = Origin(Source(*stored[:2]), *stored[2:]) if stored else None
    # cloudpickle's makers of functions start with the code, and those of classes do not.
    is_function = isinstance(arguments[0], types.CodeType | ForeignCode)
    if origin and (today := _todays_version(origin, is_function)):
        current_reading().replacements.add(today)
        return today
    if isinstance(arguments[0], ForeignCode):
        return _stand_in(arguments[0])
    definition = make(*arguments)
    # For a class that this process has stored itself, cloudpickle gives the live one.
    if definition not in _own and sources.find_in_script(definition.__qualname__) is not definition:
        _loaded[definition] = origin
    return definition


def fill(definition: Definition, stored: tuple[Callable[..., object], Any]) -> None:
    """Give a definition from `define` its stored members, unless it is today's version.

    Stored pickles call this by its full name, so it must stay here.
    """
    set_state, state = stored
    reading = current_reading()
    if definition not in _loaded or definition in _adopted.values():
        if isinstance(definition, types.FunctionType) and reading.builds_parts:
            then, today = state[1]["__globals__"], definition.__globals__
            reading._changed_globals |= _differing_globals(definition, then, today)
        return
    set_state(definition, state)
    origin = _loaded[definition]
    if origin is None:
        return
    if not origin.source.file:
        _loaded[definition] = origin = _origin_by_methods(definition) or origin
    if _is_adopting.get() and origin.name:
        _adopted[origin.source.file, origin.name] = definition
    if reading.is_resume and _is_outdated(definition, origin):
        reading._outdated.append((weakref.ref(definition), origin))


def _origin_of(definition: Definition) -> Origin | None:
    if definition in _loaded:
        origin = _loaded[definition]
        return None if origin is None else origin._replace(python=bytecode.PYTHON)
    if (source := sources.source_of(definition.__module__)) is None:
        return None
    name = definition.__qualname__
    if definition.__module__ == "__main__" and sources.find_in_script(name) is definition:
        return Origin(source, name, bytecode.PYTHON)
    is_generated = isinstance(definition, types.FunctionType) and (
        definition.__code__.co_filename.startswith("<")  # As a dataclass's methods are.
        or definition.__code__.co_qualname != name  # As a decorator's wrapper is.
    )
    return None if is_generated else Origin(source, None, bytecode.PYTHON)


def _origin_by_methods(cls: Definition) -> Origin | None:
    """The origin of a class from an old pickle, where only its methods know their file."""
    for method in vars(cls).values():
        origin = _loaded.get(method) if isinstance(method, types.FunctionType) else None
        if origin and origin.name == f"{cls.__name__}.{method.__name__}":
            return origin._replace(name=cls.__name__)
    return None


def _todays_version(origin: Origin, is_function: bool) -> Definition | None:
    """The definition to use in place of a stored one, if any."""
    if origin.name is None:
        return None
    if adopted := _adopted.get((origin.source.file, origin.name)):
        return adopted
    if not origin.source.is_the_running_script():
        return None
    reading = current_reading()
    if origin.python in (None, bytecode.PYTHON):
        if not reading.is_resume:
            return None
        # The stored code is then the same as today's, and has the globals as the run left them.
        script = sources.running_script()
        is_unchanged = (origin.source.digest or "") == script.digest and not script.has_changed()
        # An old pickle has no digest to compare, so its code is kept, and a difference is reported.
        if reading.builds_parts and (is_unchanged or origin.is_old):
            return None
    today = sources.find_in_script(origin.name)
    if is_function:
        return today if isinstance(today, types.FunctionType) else None
    return today if isinstance(today, type) else None


def _is_outdated(definition: Definition, origin: Origin) -> bool:
    """Whether the user has, or may have, a newer version than this stored one."""
    source = origin.source
    if origin.name is not None and not origin.is_old:
        has_namesake = callable(sources.find_in_script(origin.name))
        return source.has_changed() or (has_namesake and not source.is_the_running_script())
    if not (isinstance(definition, types.FunctionType) and source.has_changed()):
        return False  # A local class is judged by its methods.
    if not source.still_holds(definition.__code__):
        return True
    today = vars(sys.modules["__main__"]) if source.is_the_running_script() else {}
    return bool(_differing_globals(definition, definition.__globals__, today))


def _differing_globals(
    function: types.FunctionType, stored: dict[str, object], today: dict[str, object]
) -> set[str]:
    """The names of the data globals that a function uses, whose values differ from the stored."""
    used = bytecode.names_used(function.__code__)

    def summary(value: object) -> object:
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            return pickle.dumps(value)
        if callable(value) or isinstance(value, types.ModuleType):
            return None
        # Of an object such as the parsed command line, only what the function reads.
        attributes = getattr(value, "__dict__", {})
        if attributes and not hasattr(type(value), "__array__"):
            return {name: fingerprint(attributes[name]) for name in used & attributes.keys()}
        return fingerprint(value)

    shared = (name for name in used & stored.keys() & today.keys() if not name.startswith("__"))
    return {name for name in shared if summary(stored[name]) != summary(today[name])}


def _stand_in(code: ForeignCode) -> Any:
    """A function that raises when it is called, in place of one that another Python compiled."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        code.refuse()

    refuse.__qualname__ = code.co_qualname
    _stand_ins.add(refuse)
    return refuse


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
