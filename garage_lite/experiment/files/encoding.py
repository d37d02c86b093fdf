"""Turns states and objects into JSON and named arrays, and back. See docs/formats.md."""

from collections.abc import Callable
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import Configurable, StorageError, naming, pickling
from garage_lite.core.blueprint import rebuild

_BACKEND_PACKAGES = ("garage_lite.torch.", "garage_lite.tf.", "garage_lite.np.")


class Encoder:
    """Objects are stored once each, as their class and arguments, without their state."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.objects: list[Any] = []
        self._numbers: dict[int, tuple[int, Any]] = {}  # Holds each object, so ids stay unique.

    def encode(self, value: Any, path: str, *, is_state: bool = False) -> Any:
        """In a state, an object is a value: it is pickled whole, with its own state."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if _fits_safetensors(value):
            tag = "$array" if isinstance(value, np.ndarray) else "$scalar"
            return {tag: self._store(value, path)}
        if type(value) in (list, tuple):
            items = [
                self.encode(item, f"{path}/{i}", is_state=is_state) for i, item in enumerate(value)
            ]
            return items if isinstance(value, list) else {"$tuple": items}
        if type(value) is dict:
            if all(type(key) is str and not key.startswith("$") for key in value):
                return {
                    key: self.encode(item, f"{path}/{key}", is_state=is_state)
                    for key, item in value.items()
                }
            pairs = [list(pair) for pair in value.items()]
            return {"$dict": self.encode(pairs, path, is_state=is_state)}
        if is_state:
            self.objects.append(self._pickle(value, path))
            return {"$object": len(self.objects) - 1}
        return {"$object": self._number(value)}

    def _store(self, array: Any, path: str) -> str:
        while path in self.arrays:
            path += "'"
        self.arrays[path] = np.asarray(array, order="C")
        return path

    def _number(self, value: Any) -> int:
        if id(value) not in self._numbers:
            entry = self._describe(value)
            self._numbers[id(value)] = len(self.objects), value
            self.objects.append(entry)
        return self._numbers[id(value)][0]

    def _describe(self, value: Any) -> dict[str, Any]:
        path = f"objects/{type(value).__name__}"
        if isinstance(value, Configurable | spaces.Space):
            cls = naming.public_name(type(value)) or self.encode(type(value), path)
            arguments = getattr(value, "_portable_arguments", value.arguments)()
            return {"class": cls, "arguments": self.encode(arguments, path)}

        def refer(inner: Any) -> int | None:
            is_listed = id(inner) in self._numbers and not isinstance(inner, type)
            return self._number(inner) if is_listed or isinstance(inner, Configurable) else None

        return self._pickle(value, path, refer)

    def _pickle(
        self, value: Any, path: str, refer: Callable[[Any], Any] | None = None
    ) -> dict[str, Any]:
        return {"pickle": self._store(pickling.dump(value, refer), path), "type": _type_name(value)}


class Decoder:
    """Builds objects only when they are asked for.

    Args:
        backend: Build components on this back end, whichever stored them.
        device: Build them on this device.
        kinds: Build only objects of these classes.
    """

    def __init__(
        self,
        objects: list[Any],
        arrays: dict[str, np.ndarray],
        *,
        allow_pickle: bool,
        backend: str | None = None,
        device: str | None = None,
        kinds: tuple[type, ...] = (Configurable, spaces.Space),
    ) -> None:
        self._objects, self._arrays, self._allow_pickle = objects, arrays, allow_pickle
        self._backend, self._device, self._kinds = backend, device, kinds
        self._built: dict[int, Any] = {}

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"$array": name}:
                return self._arrays[name]
            case {"$scalar": name}:
                return self._arrays[name][()]
            case {"$tuple": items}:
                return tuple(self.decode(items))
            case {"$dict": pairs}:
                return dict(self.decode(pairs))
            case {"$object": number}:
                return self._object(number)
            case dict():
                return {key: self.decode(item) for key, item in value.items()}
        return value

    def _object(self, number: int) -> Any:
        if number not in self._built:
            entry = self._objects[number]
            self._built[number] = self._unpickle(entry) if "pickle" in entry else self._build(entry)
        return self._built[number]

    def _unpickle(self, entry: dict[str, Any]) -> Any:
        if not self._allow_pickle:
            raise StorageError(
                f"The file holds pickled code ({entry['type']}), which could do anything when it "
                "is opened. If you trust its source, pass allow_pickle=True (--allow-pickle)."
            )
        return pickling.load(self._arrays[entry["pickle"]], self._object)

    def _build(self, entry: dict[str, Any]) -> Any:
        name = entry["class"]
        cls = self._find(name) if isinstance(name, str) else self.decode(name)
        if not (isinstance(cls, type) and issubclass(cls, self._kinds)):
            raise StorageError(f"The file names {name}, which does not belong in such a file.")
        # Arguments that pointed into the file would keep it open.
        arguments = {
            key: np.array(value) if isinstance(value, np.ndarray) else value
            for key, value in self.decode(entry["arguments"]).items()
        }
        if self._device is not None and "device" in arguments:
            arguments["device"] = self._device
        if self._backend is not None and "backend" in arguments:  # It builds its own networks.
            arguments["backend"] = self._backend
        if issubclass(cls, spaces.Space):
            return cls(**arguments)
        if self._backend and getattr(cls, "backend_name", self._backend) != self._backend:
            raise StorageError(
                f"{cls.__name__} is code written for {cls.backend_name}, "  # type: ignore[attr-defined]
                f"and cannot open on {self._backend}."
            )
        return rebuild(cls, arguments)

    def _find(self, name: str) -> type:
        has_no_network = name.endswith((".LinearFeatureBaseline", ".ZeroBaseline"))
        if self._backend and name.startswith(_BACKEND_PACKAGES) and not has_no_network:
            name = f"garage_lite.{self._backend}.{name.split('.', 2)[2]}"
        return naming.find_class(name)


def _fits_safetensors(value: Any) -> bool:
    if type(value) is not np.ndarray and not isinstance(value, np.generic):
        return False
    return bool(value.dtype.kind in "biuf" and value.dtype.isnative and value.dtype.itemsize <= 8)


def _type_name(value: Any) -> str:
    return str(getattr(value, "__qualname__", type(value).__qualname__))
