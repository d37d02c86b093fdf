"""The requests and replies that pass between a `Remote` and its `Server`."""

import dataclasses
import io
import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from garage_lite.core.pickling import CodePickler

#: A pickle, followed by the raw memory of each large array that it refers to.
Message: TypeAlias = list[bytes | bytearray | memoryview]

_LARGE_BYTES = 4096


@dataclasses.dataclass
class Request:
    """Asks the server to call one of its methods with these keyword arguments."""

    method: str
    arguments: Mapping[str, object]


class Failure(NamedTuple):
    """An exception that a server raised.

    Attributes:
        kind: Its nearest class in `core.errors`, or None if it is not an error of this library.
    """

    kind: type[Exception] | None
    text: str
    traceback: str


class Reply(NamedTuple):
    """The method's result or its failure, and the text and category of each warning it gave."""

    result: object
    failure: Failure | None
    warnings: list[tuple[str, type[Warning]]]


def pack(value: Request | Reply) -> Message:
    """Pickle a value. Large arrays, such as frames, go beside the pickle and are not copied."""
    large: Message = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        is_small = buffer.raw().nbytes < _LARGE_BYTES
        if not is_small:
            large.append(buffer.raw())
        return is_small

    file = io.BytesIO()
    CodePickler(file, protocol=5, buffer_callback=stays_inside).dump(value)
    return [file.getvalue(), *large]


def unpack(message: Message) -> Any:
    """The value that `pack` was given."""
    return pickle.loads(message[0], buffers=message[1:])
