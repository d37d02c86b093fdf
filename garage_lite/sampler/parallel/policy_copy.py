"""Keeps a worker's copy of a policy in step with the original, one changed field at a time.

Fields that did not change in the original are left alone, so what a copy remembers of its
episodes outlasts new weights.
"""

import contextlib
import pickle
import random
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from garage_lite.components import Policy
from garage_lite.core import State, StateError, devices, pickling
from garage_lite.core.seeding import draw_seed
from garage_lite.core.state import is_stateful

#: Pickles, by their paths in a policy's state. The empty path is the whole.
Fields: TypeAlias = dict[tuple[str, ...], bytes]


class PolicyUpdate(NamedTuple):
    """A whole policy with the checksums of its fields, or else the fields that changed."""

    whole: bytes | None
    checksums: dict[tuple[str, ...], int]
    changed: Fields


class Original:
    """A policy as it is at one moment."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy
        self._fields = {path: _dump(value, policy) for path, value in _split(policy).items()}
        self._whole: PolicyUpdate | None = None

    def update_from(self, known: "Original | None") -> PolicyUpdate:
        """What brings the copy of an earlier moment up to this one."""
        fields = self._fields
        if known and known.policy is self.policy and known._fields.keys() <= fields.keys():
            return PolicyUpdate(None, {}, _changes(known._fields, fields))
        if self._whole is None:
            self._whole = PolicyUpdate(_dump(self.policy, self.policy), _checksums(fields), {})
        return self._whole

    def is_on_gpu(self) -> bool:
        """Whether a network that would be sent with it is on one. A NumPy twin has none."""
        found: set[str | None] = set()
        _dump(self.policy, self.policy, lambda part: found.add(devices.device_of([part])))
        return any(map(is_gpu, found))


class Copy:
    """A worker's policy."""

    def __init__(self, whole: bytes, checksums: dict[tuple[str, ...], int]) -> None:
        self.policy, self._checksums = pickling.loads(whole), checksums
        self.has_own_code = not (
            isinstance(self.policy, Policy) and self.policy.has_built_in_forward
        )
        self._as_given = self._get_own_fields()

    def update(self, changed: Fields) -> None:
        self.policy = _with_fields(self.policy, changed)
        if self.has_own_code:
            self._checksums.update(_checksums(changed))
            # Pickled again, since equal objects need not give equal bytes in two processes.
            fields = self._get_own_fields()
            self._as_given.update({path: fields[path] for path in changed.keys() & fields.keys()})

    def reseed(self, rng: np.random.Generator) -> None:
        """Or every worker's copy would draw the same numbers, and again after every resume."""
        seeds = np.random.default_rng(draw_seed(rng))
        for generator in _generators(self.policy):
            if isinstance(generator, np.random.Generator):
                bits = generator.bit_generator
                bits.state = type(bits)(draw_seed(seeds)).state
            else:
                generator.seed(draw_seed(seeds))

    def get_memory(self) -> list[State]:
        """The fields that acting has changed, each with the checksum of the original's."""
        changed = _changes(self._as_given, self._get_own_fields())
        return [
            {"path": path, "over": self._checksums.get(path), "data": np.frombuffer(data, np.uint8)}
            for path, data in changed.items()
        ]

    def set_memory(self, memory: list[State]) -> None:
        """Where the original has changed since, its value stands."""
        fields = {
            tuple(field["path"]): field["data"].tobytes()
            for field in memory
            if field["over"] == self._checksums.get(tuple(field["path"]))
        }
        if fields and self.has_own_code:
            self.policy = _with_fields(self.policy, fields)

    def _get_own_fields(self) -> Fields:
        fields = {}
        for path, value in _split(self.policy).items() if self.has_own_code else ():
            with contextlib.suppress(StateError):  # Such as a function that acting has compiled.
                fields[path] = _dump(value, self.policy)
        return fields


def _split(policy: Any) -> dict[tuple[str, ...], Any]:
    if is_stateful(policy):
        return dict(_flatten(policy.get_state(), ()))
    if isinstance(attributes := policy.__getstate__(), dict):
        return {(name,): value for name, value in attributes.items()}
    return {(): policy}


def _with_fields(policy: Any, fields: Fields) -> Any:
    values = {
        path: pickling.load(np.frombuffer(data, np.uint8), lambda _: policy)
        for path, data in fields.items()
    }
    if is_stateful(policy):
        policy.set_state(values[()] if () in values else _overlay(policy.get_state(), values))
    elif () in values:
        return values[()]
    elif hasattr(policy, "__setstate__"):
        policy.__setstate__(_overlay(dict(policy.__getstate__()), values))
    else:
        _overlay(vars(policy), values)
    return policy


def is_gpu(device: object) -> bool:
    return str(device).lower().startswith(("cuda", "gpu"))


def _dump(value: Any, policy: Any, visit: Callable[[object], None] | None = None) -> bytes:
    """A field that points back at the policy must point at the copy, and not bring another."""
    if type(value) in (int, str) or (type(value) is np.ndarray and not value.dtype.hasobject):
        return pickle.dumps(value)  # All of a built-in policy, so it is worth the short cut.
    try:
        refer = visit if value is policy else lambda inner: "policy" if inner is policy else None
        return pickling.dump(value, refer).tobytes()
    except StateError as error:
        raise StateError(
            f"The policy cannot be sent to the workers. {error}. Leave that part out in its "
            "__getstate__, or use sampler='local'."
        ) from error


def _flatten(state: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(state, dict) and state and all(isinstance(key, str) for key in state):
        for key, value in state.items():
            yield from _flatten(value, (*path, key))
    else:
        yield path, state


def _overlay(state: dict[str, Any], values: dict[tuple[str, ...], Any]) -> dict[str, Any]:
    for (*parents, name), value in values.items():
        branch = state
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return state


def _changes(old: Fields, new: Fields) -> Fields:
    return {path: data for path, data in new.items() if old.get(path) != data}


def _checksums(fields: Fields) -> dict[tuple[str, ...], int]:
    return {path: zlib.crc32(data) for path, data in fields.items()}


def _generators(value: Any, depth: int = 3) -> Iterator[Any]:
    """Those among its attributes, as deep as `policy.env_spec.action_space._np_random`."""
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        yield value
    elif depth and isinstance(attributes := getattr(value, "__dict__", None), dict):
        for name in sorted(attributes):
            yield from _generators(attributes[name], depth - 1)
