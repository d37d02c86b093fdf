"""Builds stored objects again, on the back end and the device that were asked for."""

import contextlib
from typing import Any, NamedTuple, TypeVar

from garage_lite.core import devices, naming
from garage_lite.core.blueprint import rebuild
from garage_lite.core.errors import StorageError

_BACKEND_PACKAGES = ("garage_lite.torch.", "garage_lite.tf.", "garage_lite.np.")
_T = TypeVar("_T")

#: These classes have no network, so they stay as they are when the back end changes.
_WITHOUT_NETWORKS = {
    "garage_lite.np.baselines.LinearFeatureBaseline",
    "garage_lite.np.baselines.ZeroBaseline",
    "garage_lite.np.policies.FixedPolicy",
    "garage_lite.np.policies.ScriptedPolicy",
    "garage_lite.np.policies.UniformRandomPolicy",
}


class Placement(NamedTuple):
    """The back end and the device on which stored components open. None keeps the stored one.

    Attributes:
        stored_device: The device on which the stored run or policy was, if that is known.
    """

    backend: str | None = None
    device: str | None = None
    stored_device: str | None = None

    def moving(self) -> contextlib.AbstractContextManager[None]:
        """The scope in which to unpickle and `build`, so that everything arrives on the device."""
        return devices.moving(self.device, takes_cpu=self.stored_device in (None, "cpu"))

    def find_class(self, public_name: str) -> type:
        """The class with this public name, or its namesake in the wanted back end."""
        has_no_network = public_name in _WITHOUT_NETWORKS
        if self.backend and public_name.startswith(_BACKEND_PACKAGES) and not has_no_network:
            public_name = f"garage_lite.{self.backend}.{public_name.split('.', 2)[2]}"
        return naming.find_class(public_name)

    def build(self, cls: type[_T], arguments: dict[str, Any]) -> _T:
        """Build a `Configurable` from stored arguments, ready for `set_state`."""
        if self.backend is not None and "backend" in arguments:  # It builds its own networks.
            arguments = {**arguments, "backend": self.backend}
        written_for = getattr(cls, "backend_name", self.backend)
        has_network = _WITHOUT_NETWORKS.isdisjoint(map(naming.public_name, cls.__mro__))
        if self.backend and written_for != self.backend and has_network:
            raise StorageError(
                f"{cls.__name__} is code written for {written_for}, and cannot open on "
                f"{self.backend}."
            )
        return rebuild(cls, arguments)
