"""Catches assignments such as `algo.gamma = 0.9`, which look like settings but do nothing."""

import types
from typing import TYPE_CHECKING

from garage_lite.core import ConfigError, bytecode, tree
from garage_lite.core.adjustable import setting_types
from garage_lite.core.attributes import library_names, package_of
from garage_lite.core.errors import warn_caller
from garage_lite.core.hints import advise_assignment
from garage_lite.core.naming import cached_by_class

if TYPE_CHECKING:
    from garage_lite.algos.algorithm import Algorithm

_RUN_SETTINGS = {
    *("batch_size", "eval_episodes", "eval_gap", "n_envs", "n_workers", "seed", "steps"),
    *("cuda_graphs", "deterministic_kernels", "n_threads"),
}


def check_new_attribute(algorithm: "Algorithm", name: str, value: object) -> None:
    """Warn if a new attribute is named like another library's setting, the run's or a network's.

    Hiding a method is refused. Any other name is allowed, and so is any name that the user's own
    subclass mentions.
    """
    cls = type(algorithm)
    if name in _names_in_users_code(cls) or name in setting_types(cls) or callable(value):
        return
    advice = "" if name in library_names(cls) else advise_assignment(name, setting_types(cls), cls)
    if isinstance(getattr(cls, name, None), types.FunctionType):
        raise ConfigError(f"{cls.__name__}.{name} is a method, not a setting.{advice}")
    if name in _RUN_SETTINGS:
        advice = " It belongs to the run, and is fixed when that starts."
    elif name != "name" and any(name in setting_types(type(n)) for n in _networks(algorithm)):
        advice = " It belongs to the networks."
    if advice:
        warn_caller(f"{name} is no setting of {cls.__name__}, so this has no effect.{advice}")


def _networks(algorithm: "Algorithm") -> list[object]:
    names = ("policy", *algorithm.network_names)
    return tree.leaves([getattr(algorithm, name, None) for name in names])


@cached_by_class
def _names_in_users_code(cls: type) -> frozenset[str]:
    bases = (base for base in cls.__mro__ if package_of(base) != "garage_lite")
    members = [item for base in bases for item in vars(base).items()]
    functions = [member for _, member in members if isinstance(member, types.FunctionType)]
    used = (bytecode.names_used(function.__code__) for function in functions)
    return frozenset(name for name, _ in members).union(*used)
