"""`Configurable`: an object that is copied, pickled and stored as its arguments and its state."""

import contextlib
import contextvars
import copy
import dataclasses
import functools
import inspect
import types
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform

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
    """An object that is copied and pickled as its class's name, its arguments and its state.

    Declare the arguments as fields under `@configurable`, and build the rest in `__post_init__`.
    A subclass with an `__init__` of its own works too: its arguments are remembered.
    """

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]  # From `configurable`.
    else:
        # Hidden from type checkers, which would otherwise let a constructor take any arguments.

        def __new__(cls, *args, **kwargs):
            # This is the only place that sees the arguments before a user's own `__init__` does.
            _check_keywords(cls, kwargs)
            self = super().__new__(cls)
            if not _has_generated_init(cls):
                # In a partial, frameworks that search attributes for variables do not find them.
                vars(self)["_constructor_call"] = functools.partial(cls, *args, **kwargs)
            return self

    def __post_init__(self) -> None:
        """Check and convert each field by its annotation. An override should call this first."""
        for field in dataclasses.fields(self):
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
        """The arguments from which `rebuild` makes a copy."""
        return self.arguments()

    def clone(self, name: str | None = None) -> Self:
        """A copy with the same arguments and an equal, independent state, such as weights."""
        copied = copy.deepcopy(self)
        if name is not None:
            copied.name = name  # type: ignore[attr-defined]
        return copied

    def _get_pickled_state(self) -> State:
        return self.get_state()

    def __setstate__(self, state: State) -> None:
        self.set_state(state)

    def __reduce__(self) -> tuple[object, ...]:
        arguments = _picklable(self._arguments_of_copy())
        cls = naming.public_name(type(self)) or type(self)
        return unpickle, (PICKLE_VERSION, cls, arguments), self._get_pickled_state()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        copied = rebuild(type(self), copy.deepcopy(self._arguments_of_copy(), memo))
        memo[id(self)] = copied
        copied.__setstate__(self._get_pickled_state())
        return copied


def rebuild(cls: type[_T], arguments: dict[str, Any]) -> _T:
    """Build an object from stored arguments, ready for `set_state`. The run's seeding is kept."""
    signature = _signature(cls)
    arguments = dict(arguments)
    last_device = arguments.pop(devices.LAST_DEVICE, None)
    constructors.check_arguments(cls, signature, arguments)
    with devices.moving(_opening_device(cls, last_device) if last_device else None):
        if not _has_generated_init(cls):
            bound = inspect.BoundArguments(signature, _with_opening_device(cls, arguments))
            args, kwargs = bound.args, _with_opening_device(cls, bound.kwargs)
        elif issubclass(cls, devices.Placed):
            # A component finds its own device, and so knows whether it has moved.
            args, kwargs = (), arguments
        else:
            args, kwargs = (), _with_opening_device(cls, arguments)
        with seeding.isolated(), _rebuilding_scope():
            return cls(*args, **kwargs)


def is_rebuilding() -> bool:
    """Whether the object under construction is a copy, which needs no initial weights."""
    return _rebuilding.get()


def unpickle(version: int, cls: str | type, arguments: dict[str, Any]) -> object:
    """Build a pickled object. Stored pickles call this by its full name, so it must stay here."""
    if version > PICKLE_VERSION:
        raise StorageError(
            f"This pickle has format version {version}, but this garage_lite reads up to "
            f"{PICKLE_VERSION}: upgrade garage_lite."
        )
    return rebuild(naming.find_class(cls) if isinstance(cls, str) else cls, arguments)


def _with_opening_device(cls: type, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with `device` replaced by the device on which the object is to open."""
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
def _signature(cls: type[object]) -> inspect.Signature:
    """The signature of the class's `__init__`, without `self`."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())
    return inspect.Signature(parameters[1:])


@cached_by_class
def _keywords(cls: type) -> frozenset[str] | None:
    """The names of the constructor's arguments, or None if it takes any keyword."""
    parameters = _signature(cls).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return None if takes_any else frozenset(parameters)


def _check_keywords(cls: type, given: Mapping[str, object]) -> None:
    """Refuse an unknown keyword with a hint, which Python's own `TypeError` would lack."""
    known = _keywords(cls)
    if known is not None and not known.issuperset(given):
        name = next(name for name in given if name not in known)
        raise UnknownSettingError(unknown_setting(f"{cls.__name__} setting", name, known, [cls]))


@cached_by_class
def _has_generated_init(cls: type) -> bool:
    """Whether `dataclass` wrote the class's `__init__`, so that its arguments are its fields."""
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    return "__dataclass_fields__" in vars(owner)


class _ByValue:
    """Wraps a lambda or a local function, so that plain pickle can store its code."""

    def __init__(self, function: types.FunctionType) -> None:
        self.function = function

    def __reduce__(self) -> tuple[object, ...]:
        return pickling.loads, (pickling.dumps(self.function),)


def _picklable(value: object) -> object:
    """The value, with each lambda and local function in it wrapped in `_ByValue`."""
    if type(value) is dict:
        return {key: _picklable(item) for key, item in value.items()}
    if type(value) is list:
        return [_picklable(item) for item in value]
    if isinstance(value, types.FunctionType) and "<" in value.__qualname__:
        return _ByValue(value)
    return value
