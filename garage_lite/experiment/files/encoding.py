"""Turns states and objects into JSON and named arrays, and back. See docs/formats.md."""

import contextlib
import re
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from garage_lite import spaces
from garage_lite.components import Component
from garage_lite.core import Configurable, StateError, StorageError, naming, pickling
from garage_lite.core.modules import members
from garage_lite.core.placement import Placement

#: A longer list is data, which would overfill the file's header if it went there as JSON.
_MOST_ITEMS = 10_000
#: The names of a replay buffer's arrays. The decoder does not copy these: they may not fit in the
#: memory twice, and the buffer copies them into its own arrays anyway.
_ROWS_OF_A_BUFFER = re.compile(r"state/.*/(columns|infos)/.*/rows")


class Encoder:
    """Turns values into JSON, and collects the arrays and objects that the JSON refers to.

    Each object is stored once, as its class and its arguments, without its state.

    Args:
        may_pickle: Whether the file holds pickles anyway, as a snapshot does. Long lists and
            initializer functions are then pickled too.
    """

    def __init__(self, *, may_pickle: bool = False) -> None:
        self._may_pickle = may_pickle
        #: By the id of each layer and variable of the networks so far: its network's number, and
        #: its path in that network.
        self._members: dict[int, tuple[int, str]] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self.objects: list[dict[str, Any]] = []
        # By each object's id: its number, and the object, which is held so that its id stays
        # unique.
        self._numbers: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any, path: str, *, is_state: bool = False) -> Any:
        """The JSON for a value.

        Args:
            path: The prefix for the names of its arrays, such as "state/policy".
            is_state: Whether the value is a state. An object in a state is pickled whole, with its
                own state, and not stored as its class and arguments.
        """
        if value is None or type(value) in (bool, int, float, str):
            return value
        if _fits_safetensors(value):
            tag = "$array" if isinstance(value, np.ndarray) else "$scalar"
            return {tag: self._store(value, path)}
        is_data = is_state and self._may_pickle and _is_long(value)
        if type(value) in (list, tuple) and not is_data:
            items = [
                self.encode(item, f"{path}/{i}", is_state=is_state) for i, item in enumerate(value)
            ]
            return items if isinstance(value, list) else {"$tuple": items}
        if type(value) is dict and not is_data:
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

    def _store(self, array: np.ndarray | np.generic, path: str) -> str:
        while path in self.arrays:
            path += "'"
        self.arrays[path] = np.asarray(array, order="C")
        return path

    def _number(self, value: object) -> int:
        """An object's index in `objects`. It is added if it is new."""
        if id(value) not in self._numbers:
            entry = self._describe(value)
            self._numbers[id(value)] = len(self.objects), value
            for path, member in members(value).items():
                self._members.setdefault(id(member), (len(self.objects), path))
            self.objects.append(entry)
        return self._numbers[id(value)][0]

    def _describe(self, value: object) -> dict[str, object]:
        path = f"objects/{type(value).__name__}"
        if id(value) in self._members and not isinstance(value, Configurable):
            return {"member": self._members[id(value)]}
        if isinstance(value, Configurable | spaces.Space):
            cls = naming.public_name(type(value)) or self.encode(type(value), path)
            arguments = (
                value._portable_arguments()
                if isinstance(value, Configurable)
                else value.arguments()
            )
            entry: dict[str, object] = {"class": cls, "arguments": self.encode(arguments, path)}
            if self._may_pickle and isinstance(value, Component):
                # Also keep the native functions that have no portable form, such as the
                # initializers that `reinitialize` uses.
                given = value.arguments().items()
                own = {name: v for name, v in given if callable(v) and v is not arguments[name]}
                with contextlib.suppress(StateError):
                    entry["own_arguments"] = self.encode(own, path)
            return entry

        def refer(inner: object) -> int | None:
            if id(inner) in self._members and inner is not value:  # So that it stays shared.
                return self._number(inner)
            is_listed = id(inner) in self._numbers and not isinstance(inner, type)
            return self._number(inner) if is_listed or isinstance(inner, Configurable) else None

        return self._pickle(value, path, refer)

    def _pickle(
        self, value: object, path: str, refer: Callable[[object], int | None] | None = None
    ) -> dict[str, object]:
        return {"pickle": self._store(pickling.dump(value, refer), path), "type": _type_name(value)}


class DecoderOptions(TypedDict, total=False):
    """The optional arguments of `Decoder`."""

    backend: str | None
    device: str | None
    stored_device: str | None
    kinds: tuple[type, ...]


class Decoder:
    """Turns what an `Encoder` made back into values. It builds only the objects that they hold.

    It copies the arrays, except a replay buffer's. An array that pointed into the file would keep
    the file mapped, and Windows neither replaces nor deletes a mapped file.

    Args:
        backend: Build components on this back end, whichever stored them.
        device: Build them on this device.
        stored_device: The device that they were on when they were stored.
        kinds: Build only objects of these classes.
    """

    def __init__(
        self,
        objects: list[dict[str, Any]],
        arrays: dict[str, np.ndarray],
        *,
        allow_pickle: bool,
        backend: str | None = None,
        device: str | None = None,
        stored_device: str | None = None,
        kinds: tuple[type, ...] = (Configurable, spaces.Space),
    ) -> None:
        self._objects = objects
        self._arrays = arrays
        self._allow_pickle = allow_pickle
        self._placement = Placement(backend, device, stored_device)
        self._kinds = kinds
        self._built: dict[int, object] = {}

    def decode(self, value: object) -> Any:
        with self._placement.moving():
            return self._decode(value)

    def _decode(self, value: object) -> Any:
        match value:
            case list():
                return [self._decode(item) for item in value]
            case {"$array": name}:
                array = self._arrays[name]
                return array if _ROWS_OF_A_BUFFER.fullmatch(name) else array.copy()
            case {"$scalar": name}:
                return self._arrays[name][()]
            case {"$tuple": items}:
                return tuple(self._decode(items))
            case {"$dict": pairs}:
                return dict(self._decode(pairs))
            case {"$object": number}:
                return self._object(number)
            case dict():
                return {key: self._decode(item) for key, item in value.items()}
        return value

    def _object(self, number: int) -> object:
        if number not in self._built:
            match self._objects[number]:
                case {"member": (owner, path)}:
                    self._built[number] = self._member(owner, path)
                case {"pickle": _} as entry:
                    self._built[number] = self._unpickle(entry)
                case entry:
                    self._built[number] = self._build(entry)
        return self._built[number]

    def _member(self, number: int, path: str) -> object:
        owner = self._object(number)
        if (member := members(owner).get(path)) is None:
            raise StorageError(
                f"The stored {type(owner).__name__} shared its {path[1:]} with another network, "
                "but has none now. Build it as the run did."
            )
        return member

    def _unpickle(self, entry: dict[str, Any]) -> object:
        if not self._allow_pickle:
            raise StorageError(
                f"The file holds pickled code ({entry['type']}), which could do anything when it "
                "is opened. If you trust its source, pass allow_pickle=True (--allow-pickle)."
            )
        return pickling.load(self._arrays[entry["pickle"]], self._object)

    def _build(self, entry: dict[str, Any]) -> object:
        name = entry["class"]
        cls = self._placement.find_class(name) if isinstance(name, str) else self.decode(name)
        if not (isinstance(cls, type) and issubclass(cls, self._kinds)):
            raise StorageError(f"The file names {name}, which does not belong in such a file.")
        arguments = self.decode(entry["arguments"])
        if entry.get("own_arguments") and naming.public_name(cls) == name:
            arguments.update(self.decode(entry["own_arguments"]))
        if issubclass(cls, spaces.Space):
            return cls(**arguments)
        return self._placement.build(cls, arguments)


def _is_long(value: Any) -> bool:
    """Whether it is a dict with many items, or a list with many at any depth."""
    if type(value) not in (list, tuple):
        return type(value) is dict and len(value) > _MOST_ITEMS // 10
    n_items = 0
    waiting = [value]
    while waiting:
        container = waiting.pop()
        n_items += len(container)
        if n_items > _MOST_ITEMS:
            return True
        items = container.values() if type(container) is dict else container
        waiting += [item for item in items if type(item) in (list, tuple, dict)]
    return False


def _fits_safetensors(value: object) -> bool:
    if type(value) is not np.ndarray and not isinstance(value, np.generic):
        return False
    return bool(value.dtype.kind in "biuf" and value.dtype.isnative and value.dtype.itemsize <= 8)


def _type_name(value: object) -> str:
    return str(getattr(value, "__qualname__", type(value).__qualname__))
