"""Takes Gymnasium's registry to a process that has not run the user's script."""

import contextlib
import dataclasses
import io
import warnings
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvCreator, load_env_creator
from gymnasium.envs.registration import EnvSpec as GymSpec

from garage_lite.core import pickling, stored_code


class RegisteredIds:
    """A picklable copy of the env ids that are registered with Gymnasium in this process.

    Args:
        named_in: Copy only the ids whose names occur in this text.
    """

    def __init__(self, named_in: str | None = None) -> None:
        self._specs: list[bytes] = []
        for spec in list(gymnasium.registry.values()):
            if named_in is None or spec.name in named_in:
                # An id that does not pickle most likely belongs to an env that is not needed.
                with contextlib.suppress(Exception):
                    self._specs.append(_dump_registration(spec))

    def register(self) -> None:
        """Register the ids in the process that calls this."""
        # A package registers its ids again when making one of them imports it.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        for data in self._specs:
            with contextlib.suppress(Exception):
                spec = load_current_code(data)
                gymnasium.registry[spec.id] = spec


def load_current_code(data: bytes) -> Any:
    """Unpickle what the parent sent. Its classes then win over older ones in a restored state."""
    with stored_code.adopting():
        return pickling.loads(data)


def _dump_registration(spec: GymSpec) -> bytes:
    # The other process has another `__main__`, so the script's env must travel by value.
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        make = cast(EnvCreator, load_env_creator(spec.entry_point))  # It is no vector entry point.
        spec = dataclasses.replace(spec, entry_point=make)
    file = io.BytesIO()
    pickling.CodePickler(file).dump(spec)
    return file.getvalue()
