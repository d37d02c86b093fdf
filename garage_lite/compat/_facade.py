"""The link between an object with garage's interface and the one that does its work."""

import abc
from typing import Any


class Facade(abc.ABC):
    """An object with garage's interface, which leaves its work to an object of the core."""

    @abc.abstractmethod
    def to_core(self) -> object:
        """The object that the core's samplers and algorithms take. It is always the same one."""


def core_of(value: object) -> Any:
    """The core's object behind a facade. Anything else is returned as it is."""
    return value.to_core() if isinstance(value, Facade) else value
