"""Objects that are nothing but their arguments and their state, and so copy and pickle alike."""

import contextlib
import contextvars
import copy
import dataclasses
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any, Self, TypeVar, dataclass_transform

from garage_lite.core import constructors, devices, naming, pickling, seeding, settings
from garage_lite.core.errors import StorageError, UnknownSettingError
from garage_lite.core.hints import unknown_setting
from garage_lite.core.naming import cached_by_class
from garage_lite.core.state import State, Stateful

PICKLE_VERSION = 1

_T = TypeVar("_T")
_rebuilding = contextvars.ContextVar("rebuilding", default=False)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def configurable(cls: type[_T]) -> type[_T]:
    """Make a class's annotated fields its keyword arguments, as `dataclass` does."""
    return dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)


class Configurable(Stateful):
    """Copies and pickles as its public name, its arguments and its state.

    Declare the arguments as fields under `@configurable`, and build the rest in `__post_init__`.
    A subclass with an `__init__` of its own works too: its arguments are remembered.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if (known := _keywords(cls)) is not None and not known.issuperset(kwargs):
            name = next(name for name in kwargs if name not in known)
            message = unknown_setting(f"{cls.__name__} setting", name, known, [cls])
            raise UnknownSettingError(message)
        self = super().__new__(cls)
        if not _has_generated_init(cls):
            # A partial is opaque to frameworks that search attributes for variables.
            vars(self)["_constructor_call"] = functools.partial(cls, *args, **kwargs)
        return self

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            checked = settings.check(field.name, value, field.type)
            if checked is not value:
                setattr(self, field.name, checked)

    def arguments(self) -> dict[str, Any]:
        """Every argument of the constructor by name, defaults included."""
        signature = _signature(type(self))
        call = vars(self).get("_constructor_call")
        if call is None:
            return {name: getattr(self, name) for name in signature.parameters}
        bound = signature.bind(*call.args, **call.keywords)
        bound.apply_defaults()
        return dict(bound.arguments)

    def _portable_arguments(self) -> dict[str, Any]:
        """The arguments for a file, with framework objects replaced by names where possible."""
        return self._arguments_of_copy()

    def _arguments_of_copy(self) -> dict[str, Any]:
        """What `rebuild` takes."""
        return self.arguments()

    def clone(self, name: str | None = None) -> Self:
        """A copy with the same arguments and an equal, independent state, such as weights."""
        twin = copy.deepcopy(self)
        if name is not None:
            twin.name = name  # type: ignore[attr-defined]
        return twin

    def _get_pickled_state(self) -> State:
        return self.get_state()

    def __setstate__(self, state: State) -> None:
        self.set_state(state)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = _picklable(self._arguments_of_copy())
        cls = naming.public_name(type(self)) or type(self)
        return unpickle, (PICKLE_VERSION, cls, arguments), self._get_pickled_state()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = rebuild(type(self), copy.deepcopy(self._arguments_of_copy(), memo))
        memo[id(self)] = twin
        twin.__setstate__(self._get_pickled_state())
        return twin


def rebuild(cls: type[_T], arguments: dict[str, Any]) -> _T:
    """Build an object whose state is about to be set, leaving the run's seeding as it is."""
    signature, arguments = _signature(cls), dict(arguments)
    last_device = arguments.pop(devices.LAST_DEVICE, None)
    constructors.check_arguments(cls, signature, arguments)
    with devices.moving(last_device and _opening_device(cls, last_device)):
        if _has_generated_init(cls):
            # A component finds its own device, and so knows whether it has moved.
            is_placed = issubclass(cls, devices.Placed)
            args, kwargs = (), arguments if is_placed else _with_opening_device(cls, arguments)
        else:
            bound = inspect.BoundArguments(signature, _with_opening_device(cls, arguments))
            args, kwargs = bound.args, _with_opening_device(cls, bound.kwargs)
        with seeding.isolated(), _rebuilding_scope():
            return cls(*args, **kwargs)


def is_rebuilding() -> bool:
    """Whether the object under construction is a copy, which needs no initial weights."""
    return _rebuilding.get()


def unpickle(version: int, cls: str | type, arguments: dict[str, Any]) -> Any:
    """Stored pickles call this by its full name, so it must stay here."""
    if version > PICKLE_VERSION:
        raise StorageError(
            f"This pickle has format version {version}, but this garage_lite reads up to "
            f"{PICKLE_VERSION}: upgrade garage_lite."
        )
    return rebuild(naming.find_class(cls) if isinstance(cls, str) else cls, arguments)


def _with_opening_device(cls: type, arguments: dict[str, Any]) -> dict[str, Any]:
    if "device" not in arguments:
        return arguments
    stored = "cpu" if arguments["device"] is None else str(arguments["device"])
    device = _opening_device(cls, stored)
    return arguments if device == stored else {**arguments, "device": device}


def _opening_device(cls: type, stored: str) -> str:
    if issubclass(cls, devices.Placed) and devices.names_device(stored):
        return devices.opening_device(cls.backend_name, stored, cls.__name__)
    return devices.destination(stored)


@contextlib.contextmanager
def _rebuilding_scope() -> Iterator[None]:
    token = _rebuilding.set(True)
    try:
        yield
    finally:
        _rebuilding.reset(token)


@cached_by_class
def _signature(cls: Any) -> inspect.Signature:
    parameters = list(inspect.signature(cls.__init__).parameters.values())
    return inspect.Signature(parameters[1:])


@cached_by_class
def _keywords(cls: Any) -> frozenset[str] | None:
    """None if the constructor takes any keyword."""
    parameters = _signature(cls).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return None if takes_any else frozenset(parameters)


@cached_by_class
def _has_generated_init(cls: type) -> bool:
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    return "__dataclass_fields__" in vars(owner)


class _ByValue:
    """Lets plain pickle store a lambda."""

    def __init__(self, function: types.FunctionType) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.loads, (pickling.dumps(self.function),)


def _picklable(value: Any) -> Any:
    if type(value) is dict:
        return {key: _picklable(item) for key, item in value.items()}
    if type(value) is list:
        return [_picklable(item) for item in value]
    is_unnamed = isinstance(value, types.FunctionType) and "<" in value.__qualname__
    return _ByValue(value) if is_unnamed else value
