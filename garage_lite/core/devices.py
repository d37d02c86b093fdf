"""Decides on which device stored things open, and tells others when a network has moved."""

import contextlib
import contextvars
import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple, Protocol

from garage_lite.core.backend import backend_module, get_backend
from garage_lite.core.errors import ConfigError, warn_caller

#: Among the stored arguments of a component that is not where its constructor puts it.
LAST_DEVICE = "last device"


class Follower(Protocol):
    """Holds something that was made for a network's device."""

    def _notice_move(self) -> None: ...


class Placed:
    """A network with a `device`. On torch, `to` can change that."""

    backend_name: ClassVar[str]
    device: str

    def _add_follower(self, follower: Follower) -> None:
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
        takes_cpu: False leaves what was on the CPU there, as a run on a GPU chose to keep it there.
    """
    token = _move.set(_move.get() if target is None else _Move(str(target), takes_cpu))
    try:
        yield
    finally:
        _move.reset(token)


def is_moving() -> bool:
    return _move.get() is not None


def destination(stored: str) -> str:
    """Where the present move takes what was on this device."""
    move = _move.get()
    if move is None or is_same(stored, move.target) or (stored == "cpu" and not move.takes_cpu):
        return stored
    return move.target


def opening_device(backend: str, stored: str, what: str) -> str:
    """The `destination`, or with a warning the CPU if this machine lacks that."""
    if backend == "np" and is_moving():
        return "cpu"
    try:
        get_backend(backend, device := destination(stored))
    except ConfigError:
        warn_caller(f"{what} opens on the CPU: there is no {device}.")
        return "cpu"
    return device


def is_same(first: str, second: str) -> bool:
    """`policy.cuda()` gives "cuda:0", where the argument `device` was "cuda"."""
    return first.removesuffix(":0") == second.removesuffix(":0")


def names_device(text: str) -> bool:
    return text.partition(":")[0] in ("cpu", "cuda", "gpu", "meta", "mps", "xpu")


def moved_setting(name: object, value: object) -> object:
    """A text such as a user's `self.device` goes where the tensors go. Other values stay."""
    is_device = isinstance(name, str) and name.lower().endswith("device")
    is_device = is_device and isinstance(value, str) and names_device(value)
    return destination(str(value)) if is_device else value


def device_of(modules: Iterable[object]) -> str | None:
    """That of the first of these that is a framework's network and says where it is."""
    for module in modules:
        if isinstance(module, Placed):
            if module.backend_name != "np":
                return module.device
        elif _has_torch() and (device := backend_module("torch", "moving").device_of(module)):
            return str(device)
    return None


def place_unpickled(objects: Iterable[object]) -> None:
    """Take the tensors among all that a pickle made to their `destination`, in place."""
    if _has_torch():
        backend_module("torch", "moving").place_unpickled(list(objects))


def _has_torch() -> bool:
    """Only torch's pickles name devices. TensorFlow's hold arrays."""
    return sys.modules.get("torch") is not None
