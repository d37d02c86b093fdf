"""Keeps a worker's copy of a policy up to date, by sending only the fields that have changed.

A *field* is one entry of the policy's state, or one attribute if it has no `get_state`. Fields that
did not change in the original are left alone, so the copy keeps what it remembers of its running
episodes when it gets new weights.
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
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.seeding import draw_seed
from garage_lite.core.state import is_stateful
from garage_lite.transport.cluster import is_gpu

#: The keys that lead to a field in a policy's nested state. The empty path is the whole policy.
FieldPath: TypeAlias = tuple[str, ...]
#: The pickle of each field.
Fields: TypeAlias = dict[FieldPath, bytes]
Checksums: TypeAlias = dict[FieldPath, int]
_Generator: TypeAlias = np.random.Generator | np.random.RandomState | random.Random


class PolicyUpdate(NamedTuple):
    """A whole policy with the checksums of its fields, or else the fields that changed."""

    whole: bytes | None
    checksums: Checksums
    changed: Fields


class PickledPolicy:
    """The fields of the sampler's policy, pickled as they are at one moment."""

    def __init__(self, policy: PolicyLike) -> None:
        self.policy = policy
        self._fields = {path: _dump(value, policy) for path, value in _split(policy).items()}
        self._whole: PolicyUpdate | None = None

    def update_from(self, known: "PickledPolicy | None") -> PolicyUpdate:
        """The update for a worker whose copy matches `known`, or that has no copy yet."""
        fields = self._fields
        if known and known.policy is self.policy and known._fields.keys() <= fields.keys():
            return PolicyUpdate(None, {}, _changes(known._fields, fields))
        if self._whole is None:
            self._whole = PolicyUpdate(_dump(self.policy, self.policy), _checksums(fields), {})
        return self._whole

    def is_on_gpu(self) -> bool:
        """Whether the policy holds a network that is on a GPU. A NumPy twin never does."""
        found: set[str | None] = set()
        _dump(self.policy, self.policy, lambda part: found.add(devices.device_of([part])))
        return any(map(is_gpu, found))


class PolicyCopy:
    """A worker's copy of the policy.

    Attributes:
        has_own_code: Whether it acts with a user's code, which may change its fields.
    """

    def __init__(self, whole: bytes, checksums: Checksums) -> None:
        self.policy: PolicyLike = pickling.loads(whole)
        self._checksums = checksums
        self.has_own_code = not (
            isinstance(self.policy, Policy) and self.policy.has_built_in_forward
        )
        self._as_received = self._get_own_fields()

    def update(self, changed: Fields) -> None:
        self.policy = _with_fields(self.policy, changed)
        if self.has_own_code:
            self._checksums.update(_checksums(changed))
            # Pickled again, since equal objects need not give equal bytes in two processes.
            fields = self._get_own_fields()
            self._as_received.update(
                {path: fields[path] for path in changed.keys() & fields.keys()}
            )

    def reseed(self, rng: np.random.Generator) -> None:
        """Reseed the policy's own generators, or every worker would draw the same numbers."""
        seeds = np.random.default_rng(draw_seed(rng))
        for generator in _generators(self.policy):
            if isinstance(generator, np.random.Generator):
                bits = generator.bit_generator
                bits.state = type(bits)(draw_seed(seeds)).state
            else:
                generator.seed(draw_seed(seeds))

    def get_memory(self) -> list[State]:
        """The fields that acting has changed, each with the checksum of the value it replaced."""
        changed = _changes(self._as_received, self._get_own_fields())
        return [
            {"path": path, "over": self._checksums.get(path), "data": np.frombuffer(data, np.uint8)}
            for path, data in changed.items()
        ]

    def set_memory(self, memory: list[State]) -> None:
        """Restore what `get_memory` gave, except fields that the original has changed since."""
        fields = {
            tuple(field["path"]): field["data"].tobytes()
            for field in memory
            if field["over"] == self._checksums.get(tuple(field["path"]))
        }
        if fields and self.has_own_code:
            self.policy = _with_fields(self.policy, fields)

    def _get_own_fields(self) -> Fields:
        if not self.has_own_code:
            return {}
        fields = {}
        for path, value in _split(self.policy).items():
            with contextlib.suppress(StateError):  # Such as a function that acting has compiled.
                fields[path] = _dump(value, self.policy)
        return fields


def _split(policy: Any) -> dict[FieldPath, object]:
    """The value of each of a policy's fields."""
    if is_stateful(policy):
        return dict(_flatten(policy.get_state(), ()))
    if isinstance(attributes := policy.__getstate__(), dict):
        return {(name,): value for name, value in attributes.items()}
    return {(): policy}


def _with_fields(policy: Any, fields: Fields) -> Any:
    """The policy with these fields replaced. It is changed in place where that is possible."""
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


def _dump(value: object, policy: object, visit: Callable[[object], None] | None = None) -> bytes:
    """Pickle a field, or the whole policy, in which case `visit` is shown each object inside.

    A field that refers back to the policy gets a placeholder, which the worker fills with its copy.
    """
    if type(value) in (int, str) or (type(value) is np.ndarray and not value.dtype.hasobject):
        return pickle.dumps(value)  # Faster, and enough for every field of a built-in policy.

    def placeholder(inner: object) -> str | None:
        return "policy" if inner is policy else None

    try:
        return pickling.dump(value, visit if value is policy else placeholder).tobytes()
    except StateError as error:
        raise StateError(
            f"The policy cannot be sent to the workers. {error}. Leave that part out in its "
            "__getstate__, or use sampler='local'."
        ) from error


def _flatten(state: object, path: FieldPath) -> Iterator[tuple[FieldPath, object]]:
    if isinstance(state, dict) and state and all(isinstance(key, str) for key in state):
        for key, value in state.items():
            yield from _flatten(value, (*path, key))
    else:
        yield path, state


def _overlay(state: State, values: dict[FieldPath, object]) -> State:
    """Write each value into the nested state, at its path."""
    for (*parents, name), value in values.items():
        branch = state
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return state


def _changes(old: Fields, new: Fields) -> Fields:
    return {path: data for path, data in new.items() if old.get(path) != data}


def _checksums(fields: Fields) -> Checksums:
    return {path: zlib.crc32(data) for path, data in fields.items()}


def _generators(value: object, depth: int = 3) -> Iterator[_Generator]:
    """The generators in its attributes, as deep as `policy.env_spec.action_space._np_random`."""
    if isinstance(value, _Generator):
        yield value
    elif depth and isinstance(attributes := getattr(value, "__dict__", None), dict):
        for name in sorted(attributes):
            yield from _generators(attributes[name], depth - 1)
