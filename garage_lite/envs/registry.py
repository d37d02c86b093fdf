"""Makes envs from their ids, with errors that say what to install or to write instead."""

import contextlib
import dataclasses
import functools
import importlib
from typing import Any

import gymnasium
from gymnasium.envs import registration

from garage_lite.core import ConfigError, MissingExtraError
from garage_lite.core.errors import import_extra, missing_extra, unknown_name
from garage_lite.envs.families import find_family
from garage_lite.envs.simulators import ale, mujoco

_EXTRAS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "box2d"}


class UnknownEnvError(ConfigError):
    """No env is registered under this id."""


def find_spec(env_id: str) -> registration.EnvSpec:
    """Gymnasium's record of an id. An id without a version means the newest version.

    Raises:
        UnknownEnvError: If neither the id nor a newer version of it is registered.
    """
    module, _, name = env_id.rpartition(":")
    if family := find_family(env_id):
        family.register()
    if module:
        import_registering_module(module, f"the env {env_id!r}")
    spec = _look_up(name)
    if spec is None and family is None:
        _register_atari(name)
        spec = _look_up(name)
    if spec is None:
        if successor := _successor(name):
            raise _retired(name, successor)
        known = [f"ALE/{name}"] if f"ALE/{name}" in gymnasium.registry else gymnasium.registry
        if family:
            known = [each for each in known if family.claims(each)]
        raise UnknownEnvError(unknown_name("env", name, known))
    return spec


def make(env_id: str, /, **arguments: Any) -> Any:
    """Make the env of an id. An env of a known family comes with the wrappers that it needs."""
    make_registered = functools.partial(_make_registered, env_id)
    if family := find_family(env_id):
        return family.make(env_id, make_registered, **arguments)
    return make_registered(**arguments)


def _make_registered(env_id: str, /, **arguments: Any) -> gymnasium.Env:
    """`gymnasium.make` without its two checking wrappers, whose job `GymEnv` does faster."""
    spec = dataclasses.replace(find_spec(env_id), order_enforce=False, disable_env_checker=True)
    entry_point = str(spec.entry_point)
    extra = next((e for package, e in _EXTRAS.items() if entry_point.startswith(package)), None)
    if ale.is_entry_point(entry_point):
        ale.hide_banner()
    try:
        with mujoco.loading_quietly() if extra == "mujoco" else contextlib.nullcontext():
            return gymnasium.make(spec, **arguments)
    except MissingExtraError:
        raise
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        package = getattr(error.__cause__ or error, "name", None)
        if extra and package:
            raise missing_extra(package, extra) from None
        if not package and (successor := _successor(spec.id)):
            raise _retired(spec.id, successor) from None
        raise ConfigError(f"{env_id} needs a package that is not installed: {error}") from error


def import_registering_module(module: str, purpose: str) -> None:
    """Import the module part of a name such as "module:Name-v0"."""
    if module == "ale_py":
        import_extra(module, "atari")
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"Cannot import {module!r} for {purpose}: {error}. "
            "Install it, or add its folder to PYTHONPATH."
        ) from error


def _register_atari(name: str) -> None:
    try:
        import_extra("ale_py", "atari")
    except MissingExtraError:
        if name.startswith("ALE/") or "NoFrameskip" in name:
            raise


def _newest_version(name: str) -> tuple[int | None, registration.EnvSpec | None]:
    """The version that an id asks for, and the newest env of the same name."""
    try:
        namespace, stem, version = registration.parse_env_id(name)
    except gymnasium.error.Error:
        return None, None
    newest = registration.find_highest_version(namespace, stem)
    return version, gymnasium.registry.get(registration.get_env_id(namespace, stem, newest))


def _look_up(name: str) -> registration.EnvSpec | None:
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    version, newest = _newest_version(name)
    return newest if version is None else None


def _successor(name: str) -> str | None:
    """The id of the env's newest version, if `name` asks for an older one."""
    version, newest = _newest_version(name)
    if version is None or newest is None or (newest.version or 0) <= version:
        return None
    return newest.id


def _retired(name: str, successor: str) -> ConfigError:
    return ConfigError(f"The env {name!r} is retired: use {successor!r}.")
