"""Saves a MuJoCo model and its data, and restores them in place.

A robot's meshes and textures take tens of megabytes, so those that match its file are left out.
"""

import contextlib
import ctypes
import functools
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from garage_lite.core import StateError
from garage_lite.core.errors import import_extra

#: The pair (data, model or None), or a dict that describes both without the large arrays.
Saved: TypeAlias = tuple[Any, Any] | dict[str, Any]

_OTHER_MODEL = "This state is of another MuJoCo model: build the env as it was built."
#: The C library in the Python package, on Linux, macOS and Windows.
_LIBRARY_NAMES = ("libmujoco.so*", "libmujoco.*dylib", "mujoco.dll")
_LARGE_MODEL, _LARGE_ARRAY = 2**22, 2**16  # Bytes.
_GROUPS = ("opt", "stat")


def save(model: Any, data: Any, path: str | None) -> Saved:
    """The model and data in a form that pickles. `path` is the model's file, if it is known."""
    whole = data, None if data.model is model else model  # An MjData pickles its own model.
    if model.nbuffer < _LARGE_MODEL or not (in_file := _checksums_of_file(path)):
        return whole
    head, found, tail = data.__getstate__().partition(data.model.__getstate__())
    if not found:
        return whole
    arrays = _arrays(model)
    left_out = {name: n for name, n in in_file.items() if _checksum(arrays[name]) == n}
    return {
        "shapes": {name: array.shape for name, array in arrays.items()},
        "arrays": {name: a.tobytes() for name, a in arrays.items() if name not in left_out},
        "left_out": left_out,
        "groups": _groups(model),
        "around_model": (head, tail),
    }


def restore(saved: Saved, model: Any, data: Any, path: str | None) -> None:
    """Restore both in place, because renderers and wrappers hold on to the model and the data."""
    live = _arrays(model)
    if isinstance(saved, tuple):
        source, source_model = saved[0], saved[1] or saved[0].model
        _check_shapes({name: a.shape for name, a in _arrays(source_model).items()}, live)
        _set_model(model, _arrays(source_model), _groups(source_model))
    else:
        _check_shapes(saved["shapes"], live)
        arrays = {name: np.frombuffer(a, live[name].dtype) for name, a in saved["arrays"].items()}
        changed = [name for name, n in saved["left_out"].items() if _checksum(live[name]) != n]
        if changed and path is not None:
            in_file = _arrays(_load(path))
            arrays.update({name: in_file[name] for name in changed})
        _set_model(model, arrays, saved["groups"])
        data_class: Any = type(data)
        source = data_class.__new__(data_class)
        source.__setstate__(model.__getstate__().join(saved["around_model"]))
    _copy_data(source, data, model)


def fields(struct: object) -> Iterator[tuple[str, Any]]:
    """The names and values of a MuJoCo struct's public fields."""
    for name in dir(struct):
        if not name.startswith("_") and not callable(value := getattr(struct, name)):
            yield name, value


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


def _arrays(model: object) -> dict[str, np.ndarray]:
    return {name: value for name, value in fields(model) if isinstance(value, np.ndarray)}


def _groups(model: object) -> dict[str, dict[str, object]]:
    return {group: dict(fields(getattr(model, group))) for group in _GROUPS}


def _check_shapes(shapes: dict[str, tuple[int, ...]], live: dict[str, np.ndarray]) -> None:
    if shapes != {name: array.shape for name, array in live.items()}:
        raise StateError(_OTHER_MODEL)


def _set_model(
    model: object, arrays: dict[str, np.ndarray], groups: dict[str, dict[str, object]]
) -> None:
    for name, array in arrays.items():
        if (live := getattr(model, name)).flags.writeable:
            live[...] = array.reshape(live.shape)
    for group, values in groups.items():
        for name, value in values.items():
            setattr(getattr(model, group), name, value)


def _copy_data(source: Any, target: Any, model: Any) -> None:
    mujoco = import_extra("mujoco", "mujoco")
    if (source.nbuffer, source.narena) != (target.nbuffer, target.narena):
        raise StateError(_OTHER_MODEL)  # The C function would end the process.
    if hasattr(mujoco, "mj_copyData"):
        mujoco.mj_copyData(target, model, source)
        return
    # Before 3.5 only the C library has it. Copying the arrays would lose the contacts.
    folder = Path(mujoco.__path__[0])
    path = next((path for name in _LIBRARY_NAMES for path in folder.glob(name)), None)
    if path is None:
        raise StateError(f"MuJoCo's C library is not in {folder}: install mujoco 3.5 or later.")
    addresses = (ctypes.c_void_p(struct._address) for struct in (target, model, source))
    ctypes.CDLL(str(path)).mj_copyData(*addresses)


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.data)


def _load(path: str) -> Any:
    with warnings.catch_warnings(action="ignore"), loading_quietly():  # The env has warned.
        return import_extra("mujoco", "mujoco").MjModel.from_xml_path(path)


def _checksums_of_file(path: str | None) -> dict[str, int]:
    """The checksums of a model file's large arrays, or none if the file is gone or invalid."""
    with contextlib.suppress(OSError, ValueError):
        if path is not None:
            return _checksums_of_version(path, Path(path).stat().st_mtime_ns)
    return {}


@functools.lru_cache(maxsize=256)
def _checksums_of_version(path: str, modified: int) -> dict[str, int]:
    arrays = _arrays(_load(path))
    return {name: _checksum(a) for name, a in arrays.items() if a.nbytes >= _LARGE_ARRAY}
