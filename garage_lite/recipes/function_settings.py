"""Settings that take a function, which a config writes as "module:function"."""

from collections.abc import Mapping
from typing import Any

from garage_lite.recipes.importing import find_callable, importable_name, is_callable_name

_RATES = ("lr", "policy_lr", "value_lr", "inference_lr")
_OTHER_SCHEDULES = ("clip_range", "epsilon", "horizon", "max_kl", "noise_std", "priority_beta")
_TAKE_FUNCTIONS = ("optimizer", "reward_fn", "terminal_fn", *_RATES, *_OTHER_SCHEDULES)


def with_functions_imported(given: Mapping[str, Any]) -> dict[str, Any]:
    """Only for what the user gives: a stored run's settings must import nothing."""
    named = [key for key in _TAKE_FUNCTIONS if is_callable_name(given.get(key))]
    return {**given, **{key: find_callable(given[key], key) for key in named}}


def with_functions_named(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as a config holds them."""
    names = {key: importable_name(settings.get(key)) for key in _TAKE_FUNCTIONS}
    return {**settings, **{key: name for key, name in names.items() if name}}
