"""What a sampler and its workers say to each other."""

import io
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from garage_lite.core.pickling import CodePickler
from garage_lite.sampler.env_group import EnvGroup
from garage_lite.sampler.parallel.env_parcel import EnvParcel
from garage_lite.sampler.parallel.policy_copy import PolicyUpdate

#: A pickle, followed by the memory of its large arrays.
Message: TypeAlias = list[Any]

_LARGE_BYTES = 4096


class Setup(NamedTuple):
    """What a new worker needs.

    Attributes:
        env_seed: For making the envs. It is the same for a worker and for its replacements.
        episode_seed: For everything after that.
        prepare: Brings the new envs up to date with what the sampler was asked to do to them.
        gpu: Where a policy acts that is on a GPU. By default that is its own device.
    """

    env: EnvParcel
    n_envs: int
    first_index: int
    env_seed: int
    episode_seed: int
    prepare: Callable[[EnvGroup], None]
    gpu: str | None = None


class Request(NamedTuple):
    method: str
    arguments: dict[str, Any]
    setup: Setup | None = None
    policy: PolicyUpdate | None = None


class Failure(NamedTuple):
    """An exception in a worker. `kind` is its class, if that is one of this library's."""

    kind: type[Exception] | None
    text: str
    traceback: str


class Reply(NamedTuple):
    result: Any
    failure: Failure | None
    warnings: list[tuple[str, type[Warning]]]


def pack(value: Request | Reply) -> Message:
    """Frames and other large arrays are not pickled, but travel as they lie in memory."""
    large = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        is_small = buffer.raw().nbytes < _LARGE_BYTES
        if not is_small:
            large.append(buffer.raw())
        return is_small

    file = io.BytesIO()
    CodePickler(file, protocol=5, buffer_callback=stays_inside).dump(value)
    return [file.getvalue(), *large]


def unpack(message: Message) -> Any:
    return pickle.loads(message[0], buffers=message[1:])
