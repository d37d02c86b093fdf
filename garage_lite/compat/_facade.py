"""The link between an object with garage's interface and the one that does its work."""

import abc
from typing import Any


class Facade(abc.ABC):
    """Speaks as garage does, and leaves the work to an object of the core library."""

    @abc.abstractmethod
    def to_core(self) -> Any:
        """The object that the core's samplers and algorithms take. It is always the same one."""


def core_of(value: Any) -> Any:
    """The core's object behind a facade. Anything else is returned as it is."""
    return value.to_core() if isinstance(value, Facade) else value
