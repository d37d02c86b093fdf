"""Reads which arguments a class or a function takes."""

import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def keyword_defaults(maker: Callable[..., object], n_args: int = 0) -> dict[str, Any]:
    """The keywords that it takes after so many positional arguments, with their defaults.

    A constructor with `**kwargs` is taken to pass them on to that of its base.
    """
    found: dict[str, Any] = {}
    for parameters in _parameter_lists(maker):
        filled = [each.name for each in parameters if each.kind in _POSITIONAL][:n_args]
        for each in parameters:
            if each.kind in _BY_KEYWORD and each.name not in filled:
                found.setdefault(each.name, each.default)
    return found


def takes_any_keyword(maker: Callable[..., object]) -> bool:
    return _has_kind(_parameter_lists(maker)[-1], Parameter.VAR_KEYWORD)


def handwritten_keywords(maker: Callable[..., object]) -> set[str]:
    """The arguments of users' own `__init__`s, whose attributes may hold other values."""
    bases = maker.__mro__[:-1] if isinstance(maker, type) else ()
    return {
        name
        for base in map(vars, bases)
        if "__init__" in base and "__dataclass_fields__" not in base
        for name in inspect.signature(base["__init__"]).parameters
        if not base["__module__"].startswith(("garage_lite.", "torch.", "tensorflow."))
    }


def positional_names(maker: Callable[..., object]) -> list[str]:
    return [each.name for each in _parameter_lists(maker)[0] if each.kind in _POSITIONAL]


def count_by_position(cls: Callable[..., object], names: Sequence[str]) -> int:
    """How many of its base's positional arguments, `names`, a subclass also takes by position."""
    parameters = _parameter_lists(cls)[0]
    for index, (name, own) in enumerate(zip(names, parameters, strict=False)):
        if own.kind is Parameter.VAR_POSITIONAL:
            return len(names)
        if own.kind not in _POSITIONAL or (own.name != name and own.default is not own.empty):
            return index
    return min(len(names), len(parameters))


def full_name(maker: Callable[..., object]) -> str:
    """The "module:name" of a class or a function. For another object, that of its class."""
    named = maker if inspect.isroutine(maker) or isinstance(maker, type) else type(maker)
    return f"{named.__module__}:{named.__qualname__}"


def _parameter_lists(maker: Callable[..., object]) -> list[list[Parameter]]:
    """Its parameters, and those of each constructor that its `**kwargs` reach."""
    bases = maker.__mro__[:-1] if isinstance(maker, type) else ()
    chain = []
    for constructor in (vars(base)["__init__"] for base in bases if "__init__" in vars(base)):
        chain.append(list(inspect.signature(constructor).parameters.values())[1:])
        if not _has_kind(chain[-1], Parameter.VAR_KEYWORD):
            break
    return chain or [list(inspect.signature(maker).parameters.values())]


def _has_kind(parameters: Sequence[Parameter], kind: object) -> bool:
    return any(each.kind is kind for each in parameters)
