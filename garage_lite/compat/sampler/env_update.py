"""Requests that give a sampler's worker another env, or another task."""

from collections.abc import Callable
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.envs import chain

__all__ = ["EnvUpdate", "ExistingEnvUpdate", "NewEnvUpdate", "SetTaskUpdate"]


class EnvUpdate:
    """Called with a worker's env, or with nothing, it gives the env to use. This one keeps it."""

    def __call__(self, old_env: Any = None) -> Any:
        return old_env


class NewEnvUpdate(EnvUpdate):
    """Closes the worker's env, and makes another with a function."""

    def __init__(self, env_constructor: Callable[[], Any]) -> None:
        self._env_constructor = env_constructor

    def __call__(self, old_env: Any = None) -> Any:
        _close(old_env)
        return self._env_constructor()


class SetTaskUpdate(EnvUpdate):
    """Sets a task on the worker's env, which is made anew unless it is of the class `env_type`.

    Args:
        wrapper_constructor: Called with a new env and the task, it gives the wrapped env.
    """

    def __init__(
        self, env_type: type, task: Any, wrapper_constructor: Callable[[Any, Any], Any] | None
    ) -> None:
        if not isinstance(env_type, type):
            raise ConfigError(f"env_type must be the class of an env, and {env_type!r} is none.")
        self.env_type, self.task, self.wrapper = env_type, task, wrapper_constructor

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

    def __init__(self, env: Any) -> None:
        self._env = env

    def __call__(self, old_env: Any = None) -> Any:
        if old_env is not self._env:
            _close(old_env)
        return self._env


def updated_env(env: Any, update: Any) -> Any:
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
