"""Finds a second value for each setting of an algorithm, and builds the algorithm with it."""

import inspect
from collections.abc import Mapping

from garage_lite.algos import Algorithm
from garage_lite.core import ConfigError
from garage_lite.core.adjustable import setting_types
from garage_lite.core.settings import check

_NAMED_CHOICES = {"optimizer": "rmsprop", "noise": "ou"}
# It changes how the update runs, and not what it computes.
_WITHOUT_EFFECT = ("compile",)


def other_settings(algorithm: Algorithm, *, only_numbers: bool) -> dict[str, object]:
    """A valid value for each setting that differs from the algorithm's own.

    Numbers are made smaller where possible, so that a short run still reaches every branch.

    Args:
        only_numbers: Leave out flags, names and settings that are None. Changing one of those could
            switch off the code that uses the numbers.
    """
    others = {}
    types = setting_types(type(algorithm))
    for name, value in algorithm.settings().items():
        is_switch = value is None or isinstance(value, bool | str)
        if name not in _WITHOUT_EFFECT and not (only_numbers and is_switch):
            for candidate in _candidates(name, value):
                if _is_valid(name, candidate, types.get(name), may_be_anything=value is not None):
                    others[name] = candidate
                    break
    return others


def built_with(algorithm: Algorithm, settings: Mapping[str, object]) -> Algorithm:
    """A new algorithm with the same arguments and parts, except for these settings."""
    signature = inspect.signature(type(algorithm).__init__)
    bound = inspect.BoundArguments(signature, {"self": None, **algorithm.arguments()})
    for name, value in settings.items():
        if name in signature.parameters:
            bound.arguments[name] = value
    further = {name: value for name, value in settings.items() if name not in signature.parameters}
    return type(algorithm)(*bound.args[1:], **{**bound.kwargs, **further})


def constructor_takes(algorithm: Algorithm, name: str) -> bool:
    parameters = inspect.signature(type(algorithm).__init__).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _candidates(name: str, value: object) -> list[object]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value // 2] if value > 1 else [2]
    if isinstance(value, float):
        return [value / 2 or 0.01]
    if isinstance(value, str):
        return [_NAMED_CHOICES[name]] if _NAMED_CHOICES.get(name, value) != value else []
    is_schedule = callable(value) and name != "optimizer"
    return [0.02, 2] if value is None or is_schedule else []


def _is_valid(name: str, value: object, annotation: object, *, may_be_anything: bool) -> bool:
    """Whether the setting takes the value.

    Args:
        may_be_anything: Whether an annotation that checks nothing counts as taking it. For a
            setting that is None it does not, since the setting may not be a number at all.
    """
    try:
        check(name, value, annotation)
    except ConfigError:
        return False
    if may_be_anything:
        return True
    try:
        check(name, object(), annotation)
    except ConfigError:
        return True
    return False
