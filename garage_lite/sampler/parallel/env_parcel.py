"""Takes an env to a process that has not run the user's script."""

import contextlib
import dataclasses
import functools
import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from garage_lite.core import ConfigError, pickling, stored_code
from garage_lite.envs import changes, dump_env
from garage_lite.envs.vector.batched import is_vector_env
from garage_lite.sampler.env_source import is_rebuilt_object, is_recipe, new_env


class RegisteredIds:
    """Gymnasium's ids in this process: all of them, or those whose names occur in a text."""

    def __init__(self, named_in: str | None = None) -> None:
        self._specs = []
        for spec in list(gymnasium.registry.values()):
            if named_in is None or spec.name in named_in:
                with contextlib.suppress(Exception):  # Most likely an env that is not needed.
                    self._specs.append(_dump_registration(spec))

    def register(self) -> None:
        # A package registers its ids again when making one of them imports it.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        for data in self._specs:
            with contextlib.suppress(Exception):
                spec = _load(data)
                gymnasium.registry[spec.id] = spec


class EnvParcel:
    """An env, an id or a function, with the import path and the ids that it may rely on."""

    def __init__(self, source: Any) -> None:
        _refuse_vector_env(source)
        if isinstance(source, list):
            raise ConfigError(
                "Only the local sampler takes a list of envs: pass one, or a function."
            )
        self._is_recipe = is_recipe(source)
        self._is_from_snapshot = is_rebuilt_object(source)
        self._data = pickling.dump(source).tobytes() if self._is_recipe else dump_env(source)
        self._import_path = [os.path.abspath(folder) for folder in sys.path]
        self._ids = RegisteredIds()

    def open(self) -> Callable[[], Any]:
        """Prepare this process, and give a function that makes envs."""
        sys.path += [folder for folder in self._import_path if folder not in sys.path]
        self._ids.register()
        load = functools.partial(_load, self._data)
        recipe = load() if self._is_recipe else load

        def make_env() -> Any:
            env = new_env(recipe)
            _refuse_vector_env(env)
            if self._is_from_snapshot:
                changes.note_from_snapshot(env)
            return env

        return make_env


def _load(data: bytes) -> Any:
    with stored_code.adopting():  # So that a restored state does not bring older code.
        return pickling.loads(data)


def _dump_registration(spec: Any) -> bytes:
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        spec = dataclasses.replace(spec, entry_point=load_env_creator(spec.entry_point))
    file = io.BytesIO()
    pickling.CodePickler(file).dump(spec)
    return file.getvalue()


def _refuse_vector_env(env: Any) -> None:
    if is_vector_env(env):
        raise ConfigError(
            "A vector env cannot be shared out among workers: pass a single env with n_envs, or "
            "use sampler='local'."
        )
