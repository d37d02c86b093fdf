"""Reads what a config says about its env: functions, arguments and wrappers by name."""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.envs import registry
from garage_lite.recipes import signatures
from garage_lite.recipes.config_files import parse_value


class WrapperCall(NamedTuple):
    """One entry of `env_wrappers`."""

    target: str | Callable[..., Any]
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        return self.target if isinstance(self.target, str) else signatures.full_name(self.target)

    def as_entry(self) -> Any:
        return {self.target: self.arguments} if self.arguments else self.target


def read_kwargs(value: object, name: str = "env_kwargs") -> dict[str, Any]:
    """From a dict, or from the text of one."""
    value = parse_value(value) if isinstance(value, str) else value
    if value is None:
        return {}
    if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise ConfigError(
            f"{name} must be a dict of arguments, such as {{'size': 5, 'mode': 'easy'}}, not "
            f"{value!r}. In a text, write only plain values, with quotes around names and words."
        )
    return dict(value)


def read_wrappers(value: object) -> list[WrapperCall]:
    """From a list, from one entry alone, or from the text of either."""
    value = parse_value(value) if isinstance(value, str) else value
    if value is None:
        return []
    return [_read_wrapper(each) for each in (value if isinstance(value, list | tuple) else [value])]


def find_function(env: str) -> Callable[..., Any] | None:
    """What "module:function" stands for. None for an id, such as "module:Name-v0"."""
    module, _, name = env.rpartition(":")
    if not (module and _is_dotted_name(name)):
        return None
    try:
        entry_point = str(registry.find_spec(env).entry_point)
    except ConfigError:
        return find_callable(env, "env")
    # It is an id without its version, unless the module's own CartPole meets Gymnasium's.
    is_own = entry_point.startswith("gymnasium.") and name in vars(importlib.import_module(module))
    return find_callable(env, "env") if is_own else None


def find_callable(name: str, kind: str) -> Callable[..., Any]:
    """Import "module:name"."""
    module, _, path = name.rpartition(":")
    if not _is_dotted_name(module):
        raise ConfigError(f"The {kind} {name!r} must begin with a module's name, not with a path.")
    registry.import_registering_module(module, f"the {kind} {name!r}")
    imported = importlib.import_module(module)
    try:
        found = functools.reduce(getattr, path.split("."), imported)
    except AttributeError:
        known = [k for k, v in vars(imported).items() if callable(v) and not k.startswith("_")]
        raise ConfigError(unknown_name(kind, name, [f"{module}:{k}" for k in known])) from None
    if not callable(found):
        raise ConfigError(
            f"The {kind} {name!r} must be a class or a function, not a {type(found).__name__}."
        )
    return found


def _read_wrapper(entry: object) -> WrapperCall:
    target, arguments = entry, None
    if isinstance(entry, Mapping) and len(entry) == 1:
        ((target, arguments),) = entry.items()
    is_name = isinstance(target, str) and all(map(_is_dotted_name, target.partition(":")[::2]))
    if not ((isinstance(target, str) and is_name) or callable(target)):
        raise ConfigError(
            "env_wrappers must be a list of 'module:Class' or {'module:Class': {arguments}}, such "
            f"as ['gymnasium.wrappers:FlattenObservation']. It holds {entry!r}."
        )
    return WrapperCall(target, read_kwargs(arguments, f"The arguments of {target}"))


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
