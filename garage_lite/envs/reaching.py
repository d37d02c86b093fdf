"""Calls, reads and assigns a member of an env on whichever layer holds it."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.envs import chain
from garage_lite.envs.tasks.multi_task import MultiTaskEnv


def call(env: object, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    """Each env gets its own copy of the arguments, as it would in a process of its own."""

    def use(holder: object, member: str) -> Any:
        if not callable(method := getattr(holder, member)):
            raise ConfigError(f"The env's {name} is no method: use get_attr or set_attr.")
        return method(*copy.deepcopy(args), **copy.deepcopy(kwargs))

    return _on_holder(env, name, use)


def get_attr(env: object, name: str) -> Any:
    return _on_holder(env, name, getattr)


def set_attr(env: object, name: str, value: object) -> None:
    _on_holder(env, name, lambda holder, member: setattr(holder, member, copy.deepcopy(value)))


def _on_holder(env: object, name: str, use: Callable[[object, str], Any]) -> Any:
    """A name such as "physics.gravity" leads into an attribute. Several tasks give a list."""
    *way, last = parts = name.split(".")
    layers = list(chain.layers(env))
    holder = next((layer for layer in layers if _holds(layer, parts[0])), layers[-1])
    if isinstance(holder, MultiTaskEnv) and not hasattr(holder, parts[0]):
        return [_on_holder(holder._env(task), name, use) for task in range(len(holder.envs))]
    if not hasattr(holder, parts[0]):
        known = {each for layer in layers for each in dir(layer) if not each.startswith("_")}
        raise ConfigError(unknown_name(f"member of {type(holder).__name__}", parts[0], known))
    try:
        holder = functools.reduce(getattr, way, holder)
        getattr(holder, last)
    except AttributeError as error:
        raise ConfigError(f"The env has no {name}: {error}.") from None
    return use(holder, last)


def _holds(layer: object, name: str) -> bool:
    """Whether it has the member itself. Many wrappers only forward it."""
    return name in chain.attributes(layer) or hasattr(type(layer), name)
