"""Settings that take a function, which a config writes as "module:function"."""

from collections.abc import Mapping

from garage_lite.recipes.importing import find_callable, importable_name, is_callable_name

_RATES = ("lr", "policy_lr", "value_lr", "inference_lr")
_OTHER_SCHEDULES = ("clip_range", "epsilon", "horizon", "max_kl", "noise_std", "priority_beta")
_TAKE_FUNCTIONS = ("optimizer", "reward_fn", "terminal_fn", *_RATES, *_OTHER_SCHEDULES)


def with_functions_imported(given: Mapping[str, object]) -> dict[str, object]:
    """Import the functions that settings name. Never pass it the settings of a stored run."""
    imported = dict(given)
    for key in _TAKE_FUNCTIONS:
        if is_callable_name(name := given.get(key)):
            imported[key] = find_callable(name, key)
    return imported


def with_functions_named(settings: Mapping[str, object]) -> dict[str, object]:
    """The settings as config.json holds them, with "module:function" for each function."""
    names = {key: importable_name(settings.get(key)) for key in _TAKE_FUNCTIONS}
    return {**settings, **{key: name for key, name in names.items() if name}}
