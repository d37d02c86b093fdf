"""Decides on which device stored objects are opened, and announces when a network moves."""

import contextlib
import contextvars
import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple, Protocol

from garage_lite.core.errors import ConfigError, warn_caller
from garage_lite.core.framework import backend_module, load_backend

#: An extra key in a component's stored arguments, if it was moved after it was built.
LAST_DEVICE = "last device"


class Follower(Protocol):
    """An object, such as an optimizer, that must be told when a network moves to another device."""

    def _notice_move(self) -> None: ...


class Placed:
    """A network with a `device`. On torch, `to` can change that."""

    backend_name: ClassVar[str]
    device: str

    def _add_follower(self, follower: Follower) -> None:
        """Call the follower's `_notice_move` whenever this network moves. It is held weakly."""
        if self.backend_name == "torch":
            followers = vars(self).setdefault("_followers", weakref.WeakValueDictionary())
            followers[id(follower)] = follower

    def _announce_move(self) -> None:
        for follower in list(vars(self).get("_followers", {}).values()):
            follower._notice_move()


class _Move(NamedTuple):
    target: str
    takes_cpu: bool


_move: contextvars.ContextVar[_Move | None] = contextvars.ContextVar("move", default=None)


@contextlib.contextmanager
def moving(target: str | None, *, takes_cpu: bool = True) -> Iterator[None]:
    """What is unpickled or rebuilt in this scope goes to `target`. None changes nothing.

    Args:
        takes_cpu: Whether objects that were on the CPU move too. Pass False for a run that was on
            a GPU, because it kept those objects on the CPU on purpose.
    """
    token = _move.set(_move.get() if target is None else _Move(str(target), takes_cpu))
    try:
        yield
    finally:
        _move.reset(token)


def is_moving() -> bool:
    """Whether this code runs inside a `moving` scope that has a target."""
    return _move.get() is not None


def destination(stored: str) -> str:
    """The device to which the current `moving` scope takes an object from the `stored` device."""
    move = _move.get()
    if move is None or is_same(stored, move.target) or (stored == "cpu" and not move.takes_cpu):
        return stored
    return move.target


def opening_device(backend: str, stored: str, what: str) -> str:
    """The device on which to open a stored object: its `destination`, if this machine has that.

    Otherwise it is the CPU, with a warning that names the object as `what`.

    Raises:
        ConfigError: If the missing device is the one that the user asked for.
    """
    if backend == "np" and is_moving():
        return "cpu"
    device = destination(stored)
    try:
        load_backend(backend, device)
    except ConfigError:
        move = _move.get()
        if move is not None and is_same(device, move.target):
            raise
        warn_caller(f"{what} opens on the CPU: there is no {device}.")
        return "cpu"
    return device


def is_same(first: str, second: str) -> bool:
    """Whether two names mean one device, as "cuda" and "cuda:0" do."""
    return first.removesuffix(":0") == second.removesuffix(":0")


def names_device(text: str) -> bool:
    """Whether the text is a device's name, such as "cuda:1"."""
    return text.partition(":")[0] in ("cpu", "cuda", "gpu", "meta", "mps", "xpu")


def moved_setting(name: object, value: object) -> object:
    """Update an attribute such as a user's `self.device = "cuda"` to follow the moved tensors.

    The value of any other attribute is returned unchanged.
    """
    has_fitting_name = isinstance(name, str) and name.lower().endswith("device")
    if has_fitting_name and isinstance(value, str) and names_device(value):
        return destination(str(value))
    return value


def device_of(modules: Iterable[object]) -> str | None:
    """The device of the first torch or TensorFlow network here that has one, or None."""
    for module in modules:
        if isinstance(module, Placed):
            if module.backend_name != "np":
                return module.device
        elif _has_torch() and (device := backend_module("torch", "moving").device_of(module)):
            return str(device)
    return None


def place_unpickled(objects: Iterable[object]) -> None:
    """Move the tensors among the objects that a pickle made to their `destination`, in place."""
    if _has_torch():
        backend_module("torch", "moving").place_unpickled(list(objects))


def _has_torch() -> bool:
    """Whether torch is loaded. Only its pickles name devices, while TensorFlow's hold arrays."""
    return sys.modules.get("torch") is not None
