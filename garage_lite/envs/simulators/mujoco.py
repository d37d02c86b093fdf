"""MuJoCo: the model, and the whole `MjData`, since contacts and warm starts affect a step."""

import contextlib
import ctypes
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from garage_lite.core import StateError
from garage_lite.core.errors import import_extra
from garage_lite.envs import chain
from garage_lite.envs.simulators.base import Simulator, is_instance

_OTHER_MODEL = "This state is of another MuJoCo model: build the env as it was built."
#: The C library in the Python package, on Linux, macOS and Windows.
_LIBRARY_NAMES = ("libmujoco.so*", "libmujoco.*dylib", "mujoco.dll")


class MuJoCo(Simulator):
    @staticmethod
    def runs(env: Any) -> bool:
        own = chain.attributes(env)
        return "model" in own and is_instance(own.get("data"), "mujoco", "MjData")

    def native_attributes(self) -> list[str]:
        views = [name for name, value in vars(self.env).items() if _is_native_view(value)]
        return ["model", "data", "mujoco_renderer", *views]

    def parameters(self) -> Iterator[tuple[str, Any]]:
        for name, value in _fields(self.env.model):
            if isinstance(value, np.ndarray) and value.size and value.flags.writeable:
                yield f"model.{name}", value
        for name, value in _fields(self.env.model.opt):
            yield f"model.opt.{name}", value

    def set_parameter(self, name: str, value: Any) -> None:
        *path, field = name.split(".")
        holder = functools.reduce(getattr, path, self.env)
        if isinstance(value, np.ndarray):
            getattr(holder, field)[...] = value
        else:
            setattr(holder, field, value)

    def capture(self, *, episode: bool) -> Any:
        data, model = self.env.data, self.env.model
        return data, None if data.model is model else model  # An MjData pickles its own model.

    def restore(self, state: Any) -> None:
        data, model = state
        model = model or data.model
        # In place, because renderers and wrappers hold on to the model and the data.
        _copy_arrays(model, self.env.model)
        for group in ("opt", "stat"):
            source, target = getattr(model, group), getattr(self.env.model, group)
            for name, value in _fields(source):
                setattr(target, name, value)
        _copy_data(data, self.env.data, self.env.model)


@contextlib.contextmanager
def loading_quietly() -> Iterator[None]:
    """Turn MuJoCo's warnings into Python's, so that it writes no log into the working folder."""
    mujoco = import_extra("mujoco", "mujoco")
    messages: list[str] = []
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(previous or messages.append)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)
    for message in messages:
        if "deprecated" not in message:  # Users cannot change Gymnasium's model files.
            warnings.warn(message, stacklevel=3)


def _fields(struct: Any) -> Iterator[tuple[str, Any]]:
    for name in dir(struct):
        if not name.startswith("_") and not callable(value := getattr(struct, name)):
            yield name, value


def _copy_arrays(source: Any, target: Any) -> None:
    pairs = [(a, getattr(target, name)) for name, a in _fields(source) if isinstance(a, np.ndarray)]
    if any(saved.shape != live.shape for saved, live in pairs):
        raise StateError(_OTHER_MODEL)
    for saved, live in pairs:
        if live.flags.writeable:
            live[...] = saved


def _copy_data(source: Any, target: Any, model: Any) -> None:
    mujoco = import_extra("mujoco", "mujoco")
    if (source.nbuffer, source.narena) != (target.nbuffer, target.narena):
        raise StateError(_OTHER_MODEL)  # The C function would end the process.
    if hasattr(mujoco, "mj_copyData"):
        mujoco.mj_copyData(target, model, source)
        return
    # Before 3.5 only the C library has it. Copying the arrays would lose the contacts.
    folder = Path(mujoco.__file__).parent
    path = next((path for name in _LIBRARY_NAMES for path in folder.glob(name)), None)
    if path is None:
        raise StateError(f"MuJoCo's C library is not in {folder}: install mujoco 3.5 or later.")
    addresses = (ctypes.c_void_p(struct._address) for struct in (target, model, source))
    ctypes.CDLL(str(path)).mj_copyData(*addresses)


def _is_native_view(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    while isinstance(value, np.ndarray):
        value = value.base
    return type(value).__name__ == "PyCapsule" or type(value).__module__.startswith("mujoco")
