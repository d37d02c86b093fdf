"""An env is a chain of layers: wrappers, ours or anyone's, around a base env."""

import abc
import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from garage_lite.core import EnvSpec
from garage_lite.envs.tensor.env import TensorEnv

if TYPE_CHECKING:
    from garage_lite.envs.changes import Record


class Adapter:
    """A base of `GymEnv` and `GarageEnv`, by which the modules that they import recognise them."""

    if TYPE_CHECKING:  # `configurable` would evaluate the annotation, and `changes` imports this.
        _as_made: Record | None

    #: The env's parameters just after the adapter made it. None if the user made the env.
    _as_made = None


class HoldsAdapter(abc.ABC):  # noqa: B024
    """An env of `compat` that only gives another interface to the adapter that it holds.

    Such a class registers with this one. Inheriting would make it count as the library's own,
    whereas `compat` must count as a user's code.
    """


def is_env(value: object) -> bool:
    """Whether a value is an env, and not an id, a class or a function that makes one."""
    return not isinstance(value, type) and hasattr(value, "step") and hasattr(value, "reset")


def attributes(layer: object) -> dict[str, Any]:
    """The attributes that a layer holds itself, without those that it forwards."""
    return getattr(layer, "__dict__", {})


def inner_env(layer: object) -> Any:
    """The env that a layer wraps, or None."""
    held = (attributes(layer).get(name) for name in ("env", "_env", "aec_env"))
    return next((env for env in held if env is not layer and is_env(env)), None)


def layers(env: object) -> Iterator[Any]:
    """Each layer, from the outermost wrapper to the base env. They may be of any class."""
    while env is not None:
        yield env
        env = inner_env(env)


def base_env(env: object) -> Any:
    *_, base = layers(env)
    return base


def find_attribute(env: object, name: str) -> Any:
    """Get an attribute from the outermost layer that has it. Gymnasium's wrappers forward none."""
    for layer in layers(env):
        if hasattr(layer, name):
            return getattr(layer, name)
    raise AttributeError(f"{type(env).__name__} and its inner envs have no {name!r}.")


def time_limit(env: object) -> int | None:
    """The most steps that an episode can have, if a layer declares it."""
    limits: list[object] = []
    for layer in layers(env):
        own = attributes(layer)
        spec = _own_spec(layer)
        if isinstance(spec, EnvSpec):
            limits.append(spec.max_episode_length)
            break
        # Our wrappers and multi-task envs set this, and it accounts for every layer below them.
        if "_steps_per_episode" in own:
            limits.append(own["_steps_per_episode"])
            break
        if isinstance(layer, TensorEnv):
            limits.append(layer.max_episode_length)
        limits += [own.get("_max_episode_steps"), getattr(spec, "max_episode_steps", None)]
    return min((int(n) for n in limits if isinstance(n, numbers.Integral)), default=None)


def _own_spec(layer: object) -> object:
    """The spec that a layer declares, as opposed to one that it only passes on."""
    if inner_env(layer) is None:
        return getattr(layer, "spec", None)
    # A wrapper in garage's style has a property, and may make episodes longer or shorter.
    getter = getattr(getattr(type(layer), "spec", None), "fget", None)
    if getter and not str(getter.__module__).startswith(("gymnasium.", "gym.")):
        spec = getattr(layer, "spec", None)
        return spec if isinstance(spec, EnvSpec) else None
    return attributes(layer).get("spec")
