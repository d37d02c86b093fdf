"""The base class of what saves and restores a simulator's state."""

import abc
import sys
from collections.abc import Iterable
from typing import Any


class Simulator(abc.ABC):
    """Saves and restores the native part of a base env. The env's other attributes are pickled."""

    #: Whether `restore` rebuilds the attributes that cannot be pickled.
    rebuilds_attributes = False

    def __init__(self, env: Any) -> None:
        self.env = env

    @staticmethod
    @abc.abstractmethod
    def runs(env: object) -> bool:
        """Whether this base env runs on this simulator."""

    @abc.abstractmethod
    def native_attributes(self) -> list[str]:
        """The env's attributes that stay in place when a state is set."""

    def anchors(self) -> list[object]:
        """Native objects, besides `model`, `data` and `ale`, to which any layer may refer."""
        return []

    def is_adapter(self, layer: object) -> bool:
        """Whether a layer only translates the env's calls, so its attributes are all its state."""
        return False

    def start_recording(self) -> None:  # noqa: B027
        """Start to record what `capture` cannot read from the simulator. It may be repeated."""

    def parameters(self) -> Iterable[tuple[str, Any]]:
        """The settings that `restore` overwrites, by name."""
        return ()

    def set_parameter(self, name: str, value: object) -> None:
        raise KeyError(name)

    @abc.abstractmethod
    def capture(self, *, episode: bool) -> Any:
        """The native state, in a form that pickles.

        If `episode` is false, only what outlasts a reset is needed.
        """

    @abc.abstractmethod
    def restore(self, state: Any) -> None:
        """Bring back a state that `capture` gave."""


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that nobody has loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
