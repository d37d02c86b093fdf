"""Makes an env from its name, arguments and wrappers, for workers, evaluations and resumes."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper

from garage_lite.core import ConfigError, Configurable, GarageLiteError, configurable
from garage_lite.core.settings import Count
from garage_lite.envs import TaskDistribution, chain, registry
from garage_lite.envs.families import find_family
from garage_lite.envs.wrappers.atari import is_atari, make_atari
from garage_lite.recipes import signatures
from garage_lite.recipes.env_names import (
    WrapperCall,
    find_function,
    read_kwargs,
    read_wrappers,
)
from garage_lite.sampler.env_source import is_recipe


@configurable
class EnvMaker(Configurable):
    """Call it to make an env as `train` does. Snapshots store it by name, with no pickle.

    Attributes:
        env: An id, "module:function", or a function. An Atari id goes through `make_atari`.
        env_kwargs: The env's keyword arguments.
        env_wrappers: From the innermost on, each as "module:Class" or {"module:Class": arguments}.
        max_episode_length: Replaces the registered limit of an id.
    """

    env: Any = field(kw_only=False)
    env_kwargs: Mapping[str, Any] | None = None
    env_wrappers: Sequence[Any] | None = None
    max_episode_length: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_recipe(self.env):
            raise ConfigError(f"EnvMaker takes an id or a function, not {self.env!r}.")
        self.env_kwargs = read_kwargs(self.env_kwargs)
        self.env_wrappers = [call.as_entry() for call in read_wrappers(self.env_wrappers)]

    def __call__(self) -> Any:
        return wrap(self._make_unwrapped(), self.env_wrappers)

    def _make_unwrapped(self) -> object:
        # Some envs keep a dict that they are given, and change it.
        arguments = _copy_containers(read_kwargs(self.env_kwargs))
        name = self.env if isinstance(self.env, str) else signatures.full_name(self.env)
        function = find_function(self.env) if isinstance(self.env, str) else self.env
        failure = f"The env {name} cannot be made with the env_kwargs {arguments}"
        is_from_config = bool(arguments) or (function is not None and isinstance(self.env, str))
        with _as_config_error(failure) if is_from_config else contextlib.nullcontext():
            made = self._make_from_id(arguments) if function is None else _call(function, arguments)
        if not (chain.is_env(made) or isinstance(made, TaskDistribution)):
            raise ConfigError(f"{name} must return an env, not {made!r}.")
        return made

    def _make_from_id(self, arguments: dict[str, Any]) -> object:
        if is_atari(self.env):
            return make_atari(self.env, **arguments)
        if family := find_family(self.env):
            wrappers = [call.find() for call in read_wrappers(self.env_wrappers)]
            arguments = {**family.defaults_under(wrappers), **arguments}
        if self.max_episode_length is not None:
            if arguments.get("max_episode_steps") not in (None, self.max_episode_length):
                raise ConfigError(
                    "max_episode_length and max_episode_steps in env_kwargs differ: give only one."
                )
            arguments["max_episode_steps"] = self.max_episode_length
        return registry.make(self.env, **arguments)


class AtariMaker(EnvMaker):
    """An `EnvMaker` of an Atari id. Older snapshots name this class, so it must keep its name."""

    def __init__(self, env_id: str) -> None:
        super().__init__(env_id)
        self.env_id = env_id


def wrap(env: object, env_wrappers: object) -> Any:
    """An env inside these wrappers. A `TaskDistribution` keeps its split around a wrapped env."""
    calls = read_wrappers(env_wrappers)
    if calls and isinstance(env, TaskDistribution):
        source = env.env.env_or_id
        entries = [call.as_entry() for call in calls]
        inner = (
            EnvMaker(source, env_wrappers=entries) if is_recipe(source) else wrap(source, entries)
        )
        return TaskDistribution(**{**env.arguments(), "env": inner})
    for call in calls:
        env = _apply(call, env)
    return env


def _apply(call: WrapperCall, env: object) -> object:
    wrapper = call.find()
    if isinstance(wrapper, type) and isinstance(env, VectorEnv) != issubclass(wrapper, VectorEnv):
        advice = "wraps a vector env, but this is one env"
        if not issubclass(wrapper, VectorWrapper):
            advice = "wraps one env, but this is a vector env: see gymnasium.wrappers.vector"
        raise ConfigError(f"The env wrapper {call.name} {advice}.")
    failure = f"The env wrapper {call.name} fails with the arguments {call.arguments}"
    # Often the wrapper expects other observations than the id's family gives.
    if isinstance(env, gymnasium.Env) and isinstance(env.observation_space, gymnasium.spaces.Dict):
        failure += f", on an env whose observations have the keys {list(env.observation_space)}"
    with _as_config_error(failure):
        wrapped = _call(wrapper, _copy_containers(call.arguments), env)
    if not chain.is_env(wrapped):
        raise ConfigError(f"The env wrapper {call.name} must return an env, not {wrapped!r}.")
    return wrapped


def _call(function: Callable[..., object], arguments: dict[str, Any], *args: object) -> object:
    """Call it, with a tuple for a list where the annotation wants one: files have no tuples."""
    if lists := [name for name, value in arguments.items() if type(value) is list]:
        parameters = inspect.signature(function).parameters
        for name in parameters.keys() & lists:
            annotation = str(parameters[name].annotation).lower()
            if "tuple" in annotation and "list" not in annotation:
                arguments = {**arguments, name: tuple(arguments[name])}
    return function(*args, **arguments)


@contextlib.contextmanager
def _as_config_error(failure: str) -> Iterator[None]:
    """Report the usual errors by which an env refuses an argument as a `ConfigError`."""
    try:
        yield
    except GarageLiteError:
        raise
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ConfigError(f"{failure}. {error!r}") from error


def _copy_containers(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy_containers(item) for key, item in value.items()}
    return [_copy_containers(item) for item in value] if type(value) is list else value
