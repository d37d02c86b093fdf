"""What the state mechanism needs to know about a simulator."""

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
    def runs(env: Any) -> bool: ...

    @abc.abstractmethod
    def native_attributes(self) -> list[str]:
        """The env's attributes that stay in place when a state is set."""

    def anchors(self) -> list[Any]:
        """Native objects, besides `model`, `data` and `ale`, to which any layer may refer."""
        return []

    def is_adapter(self, layer: Any) -> bool:
        """Whether a layer above the env only translates its calls, and so is its attributes."""
        return False

    def start_recording(self) -> None:  # noqa: B027
        """Begin to note what `capture` cannot read from the simulator. Harmless to repeat."""

    def parameters(self) -> Iterable[tuple[str, Any]]:
        """The settings that `restore` overwrites, by name."""
        return ()

    def set_parameter(self, name: str, value: Any) -> None:
        raise KeyError(name)

    @abc.abstractmethod
    def capture(self, *, episode: bool) -> Any:
        """Anything that pickles. Without `episode`, only what outlasts a reset is needed."""

    @abc.abstractmethod
    def restore(self, state: Any) -> None: ...


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that nobody has loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
