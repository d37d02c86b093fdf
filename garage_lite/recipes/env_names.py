"""Reads what a config says about its env: functions, arguments and wrappers by name."""

import ast
import contextlib
import importlib
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from garage_lite.core import ConfigError
from garage_lite.envs import registry
from garage_lite.recipes import signatures
from garage_lite.recipes.config_files import parse_structure, parse_value
from garage_lite.recipes.importing import find_callable, importable_name, is_callable_name

#: A wrapper's "module:Class", or the class or function itself.
_Target: TypeAlias = str | Callable[..., object]


class WrapperCall(NamedTuple):
    """One entry of `env_wrappers`."""

    target: _Target
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        return self.target if isinstance(self.target, str) else signatures.full_name(self.target)

    def find(self) -> Callable[..., object]:
        """The wrapper's class or function, imported if need be."""
        target = self.target
        return find_callable(target, "env wrapper") if isinstance(target, str) else target

    def as_entry(self) -> _Target | dict[_Target, dict[str, object]]:
        """The form that the setting `env_wrappers` takes."""
        return {self.target: self.arguments} if self.arguments else self.target


def read_kwargs(value: object, name: str = "env_kwargs") -> dict[str, Any]:
    """Keyword arguments from a dict, from the text of one, or from None."""
    value = parse_structure(value) if isinstance(value, str) else value
    if value is None:
        return {}
    if not (isinstance(value, Mapping) and all(str(key).isidentifier() for key in value)):
        raise ConfigError(
            f"{name} must be a dict of arguments, such as {{'size': 5, 'mode': 'easy'}}, not "
            f"{value!r}. A text can hold only plain values, and in a shell it needs quotes."
        )
    return dict(value)


def read_wrappers(value: object) -> list[WrapperCall]:
    """The setting `env_wrappers`, from a list, one entry alone, or the text of either."""
    value = parse_structure(value) if isinstance(value, str) else value
    if value is None:
        return []
    return [_read_wrapper(each) for each in (value if isinstance(value, list | tuple) else [value])]


def with_kwargs_folded(settings: Mapping[str, object]) -> dict[str, Any]:
    """The settings with each `env_kwargs.KEY` moved into `env_kwargs`. Keys may nest."""
    folded = {key: value for key, value in settings.items() if not key.startswith("env_kwargs.")}
    for key in (key for key in settings if key not in folded):
        kwargs = read_kwargs(folded.get("env_kwargs"))
        folded["env_kwargs"] = _with_value(kwargs, key.split(".")[1:], settings[key], key)
    return folded


def as_config_entry(value: object) -> object:
    """Arguments or wrappers in a form that survives JSON, or None if they have no such form.

    That is the value itself, or its Python text if JSON would change it, such as a tuple to a list.
    """
    text = _literal(value)
    if isinstance(plain := parse_value(text), str):
        return None
    with contextlib.suppress(TypeError, ValueError):
        if json.loads(json.dumps(plain, allow_nan=False)) == plain:
            return plain
    return text


def find_function(env: str) -> Callable[..., object] | None:
    """The function that "module:function" names. None for an id, such as "module:Name-v0"."""
    module, _, name = env.rpartition(":")
    if module.startswith(".") or "/" in module or "\\" in module:
        raise ConfigError(f"The env {env!r} must begin with a module's name, not with a path.")
    if not is_callable_name(env):
        return None
    try:
        entry_point = str(registry.find_spec(env).entry_point)
    except ConfigError:
        return find_callable(env, "env")
    # The name also matches an id without its version, and that wins. The exception is a module that
    # defines its own CartPole, say, which wins over Gymnasium's.
    is_own = entry_point.startswith("gymnasium.") and name in vars(importlib.import_module(module))
    return find_callable(env, "env") if is_own else None


def _read_wrapper(entry: object) -> WrapperCall:
    target, arguments = entry, None
    if isinstance(entry, Mapping) and len(entry) == 1:
        ((target, arguments),) = entry.items()
    if is_callable_name(target) or callable(target):
        named = importable_name(target) or target
        return WrapperCall(named, read_kwargs(arguments, f"The arguments of {named}"))
    raise ConfigError(
        "env_wrappers must be a list of 'module:Class' or {'module:Class': {arguments}}, such "
        f"as ['gymnasium.wrappers:FlattenObservation']. It holds {entry!r}."
    )


def _with_value(table: object, path: list[str], value: object, setting: str) -> object:
    """A copy of nested dicts, with a value put at a path of keys."""
    if not path:
        return value
    if not isinstance(table, Mapping):
        raise ConfigError(f"{setting} must lie in a dict, not in {table!r}.")
    return {**table, path[0]: _with_value(table.get(path[0], {}), path[1:], value, setting)}


def _literal(value: object) -> str:
    """Plain data as Python text. Anything else gives a text that does not parse."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if type(value) is list:
        return f"[{', '.join(map(_literal, value))}]"
    if type(value) is tuple:
        items = ", ".join(map(_literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if type(value) in (bool, int, float, str, type(None)):
        # Unlike `repr`, this writes infinity in a form that parses.
        return ast.unparse(ast.Constant(value))  # type: ignore[arg-type]
    return f"<{type(value).__name__}>"
