"""Requests that give a sampler's worker another env, or another task."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from garage_lite.core import ConfigError
from garage_lite.core.protocols import Env
from garage_lite.envs import chain

__all__ = ["EnvUpdate", "ExistingEnvUpdate", "NewEnvUpdate", "SetTaskUpdate"]


class EnvUpdate:
    """A change to a worker's env. Call it with the old env, or with nothing, to get the new env.

    This base class keeps the old env.
    """

    def __call__(self, old_env: Env | None = None) -> Any:
        return old_env


#: A sampler's `envs` or `env_update`: an env, an update, or None to change nothing. A list has an
#: entry for each worker, which for a worker with several envs may be a list again.
EnvUpdates: TypeAlias = Env | EnvUpdate | Sequence["EnvUpdates"] | None


class NewEnvUpdate(EnvUpdate):
    """Closes the worker's env, and makes another with a function."""

    def __init__(self, env_constructor: Callable[[], Env]) -> None:
        self._env_constructor = env_constructor

    def __call__(self, old_env: Env | None = None) -> Any:
        _close(old_env)
        return self._env_constructor()


class SetTaskUpdate(EnvUpdate):
    """Sets a task on the worker's env, which is made anew unless it is of the class `env_type`.

    Args:
        wrapper_constructor: Called with a new env and the task, it gives the wrapped env.
    """

    def __init__(
        self, env_type: type, task: object, wrapper_constructor: Callable[[Any, Any], Env] | None
    ) -> None:
        if not isinstance(env_type, type):
            raise ConfigError(f"env_type must be the class of an env, not {env_type!r}.")
        self.env_type = env_type
        self.task = task
        self.wrapper = wrapper_constructor

    def __call__(self, old_env: Any = None) -> Any:
        if old_env is not None and self.env_type in map(type, chain.layers(old_env)):
            old_env.set_task(self.task)
            return old_env
        _close(old_env)
        env = self.env_type()
        env.set_task(self.task)
        return self.wrapper(env, self.task) if self.wrapper else env


class ExistingEnvUpdate(EnvUpdate):
    """Gives the worker an env that is made already."""

    def __init__(self, env: Env) -> None:
        self._env = env

    def __call__(self, old_env: Env | None = None) -> Any:
        if old_env is not self._env:
            _close(old_env)
        return self._env


def updated_env(env: Env | None, update: EnvUpdates) -> Any:
    """The env after an update, which is an `EnvUpdate`, another env, or None."""
    if update is None:
        return env
    if isinstance(update, EnvUpdate):
        return update(env)
    if not chain.is_env(update):
        raise TypeError(f"An env update is an env or an EnvUpdate, not a {type(update).__name__}.")
    _close(env)
    return update


def _close(env: Any) -> None:
    if env is not None:
        env.close()
