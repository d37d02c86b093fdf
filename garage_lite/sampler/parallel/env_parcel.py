"""Takes an env to a process that has not run the user's script."""

import functools
import os
import sys
from collections.abc import Callable

from garage_lite.core import ConfigError, pickling
from garage_lite.core.protocols import Env, EnvSource
from garage_lite.envs import changes, dump_env
from garage_lite.envs.vector.batched import is_vector_env
from garage_lite.sampler.env_source import is_rebuilt_object, is_recipe, new_env
from garage_lite.transport.registered_ids import RegisteredIds, load_current_code


class EnvParcel:
    """A pickled env, id or function, with the `sys.path` and the registered ids that it may need.

    Stored pickles may name this class in full, so it must stay here.
    """

    def __init__(self, source: EnvSource) -> None:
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

    def open(self) -> Callable[[], Env]:
        """Add the path and the ids to this process, and return a function that makes envs."""
        sys.path += [folder for folder in self._import_path if folder not in sys.path]
        self._ids.register()
        load = functools.partial(load_current_code, self._data)
        recipe = load() if self._is_recipe else load

        def make_env() -> Env:
            env = new_env(recipe)
            _refuse_vector_env(env)
            if self._is_from_snapshot:
                changes.note_from_snapshot(env)
            return env

        return make_env


def _refuse_vector_env(env: object) -> None:
    if is_vector_env(env):
        raise ConfigError(
            "A vector env cannot be shared out among workers: pass a single env with n_envs, or "
            "use sampler='local'."
        )
