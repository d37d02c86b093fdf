"""Gives the state protocol to users' objects that do not have it."""

import collections
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from garage_lite.core import pickling
from garage_lite.core.backend import Backend, loaded_backends
from garage_lite.core.errors import StateError
from garage_lite.core.state import State, Stateful, capture, is_stateful, restore

_FRAMEWORK_PACKAGES = {"torch", "tensorflow", "keras"}
_CODE = type | types.ModuleType | types.FunctionType | types.MethodType
_PLAIN = int | float | np.ndarray | np.generic | np.random.Generator


class ForeignState(Stateful):
    """The state of any object, read from its attributes.

    The stateful objects and framework modules that it holds when this is made, however deeply, are
    its *parts*. They are restored in place, so that others who hold them see the change. The rest
    is pickled, and still points at those parts and their variables afterwards.

    Args:
        shared: Objects that the attributes may refer to but do not own, such as the runner.
        parts: The `parts` of an earlier one, for a target that has no attributes yet.
    """

    def __init__(
        self,
        target: Any,
        shared: dict[str, Any] | None = None,
        parts: dict[str, Any] | None = None,
    ) -> None:
        self.target, self._shared = target, shared or {}
        self.parts = dict(find_parts(target, self._shared.values())) if parts is None else parts
        self._unpicklable: set[str] = set()

    def get_state(self) -> State:
        keys = {id(value): key for key, value in self._references().items()}
        attributes = attributes_of(self.target)
        kinds = {type(part) for part in self.parts.values() if not is_stateful(part)}

        def refer(value: Any) -> str | None:
            if (key := keys.get(id(value))) is None:
                kinds.add(type(value))
            return key

        def dump(names: Iterable[str]) -> np.ndarray:
            kept = {name: attributes[name] for name in names if name not in self._unpicklable}
            return pickling.dump(kept, refer)

        try:
            pickled = dump(attributes)
        except StateError:
            for name in attributes:
                try:
                    dump([name])
                except StateError as error:
                    self._leave_out(name, error)
            pickled = dump(attributes)
        packages = {base.__module__.partition(".")[0] for kind in kinds for base in kind.__mro__}
        return {
            "parts": {name: _part_state(part) for name, part in self.parts.items()},
            "rest": pickled,
            "left_out": sorted(self._unpicklable),
            "n_variables": self._count_variables(),
            "tied_to": self._backend_names() if packages & _FRAMEWORK_PACKAGES else None,
        }

    def set_state(self, state: State) -> None:
        kind = type(self.target).__name__
        if missing := state["parts"].keys() - self.parts.keys():
            raise StateError(f"The stored {kind} had {sorted(missing)}, which this one lacks.")
        self.parts = {name: self.parts[name] for name in state["parts"]}
        if state["tied_to"] not in (None, self._backend_names()):
            raise StateError(
                f"The stored {kind} holds objects of its framework, such as an optimizer, so it "
                f"cannot change back end. Continue it on {' and '.join(state['tied_to'])}."
            )
        for name, part in self.parts.items():
            _set_part_state(part, state["parts"][name])
        if state["n_variables"] != self._count_variables():
            raise StateError(
                f"The networks of this {kind} do not share weights as the stored ones did. Build "
                "them as the run did, call runner.setup, and then runner.restore."
            )
        for name, value in pickling.load(state["rest"], self._references().__getitem__).items():
            object.__setattr__(self.target, name, value)
        if lost := [name for name in state["left_out"] if not hasattr(self.target, name)]:
            warnings.warn(
                f"This {kind} lacks {lost}, which could not be stored. If it needs them, set them "
                "before resuming, or build it anew and call runner.setup before runner.restore.",
                stacklevel=2,
            )

    def _references(self) -> dict[str, Any]:
        references = {"": self.target, **{f"shared:{k}": v for k, v in self._shared.items()}}
        for name, part in self.parts.items():
            references[name] = part
            references.update({f"{name}:{k}": v for k, v in _variables(part).items()})
            if isinstance(backend := getattr(part, "backend", None), Backend):
                references[f"backend:{name}"] = backend  # So that it moves with the part.
        return references

    def _count_variables(self) -> int:
        return len({id(v) for part in self.parts.values() for v in _variables(part).values()})

    def _backend_names(self) -> list[str]:
        return sorted({b.name for part in self.parts.values() if (b := backend_of(part))})

    def _leave_out(self, name: str, error: StateError) -> None:
        self._unpicklable.add(name)
        warnings.warn(
            f"Snapshots leave out {type(self.target).__name__}.{name}, which cannot be pickled "
            f"({error.__cause__}). If it changes in training, write get_state and set_state.",
            stacklevel=2,
        )


def as_stateful(value: Any, shared: dict[str, Any] | None = None) -> Any:
    return value if is_stateful(value) else ForeignState(value, shared)


def find_parts(target: Any, skipped: Iterable[Any] = ()) -> Iterator[tuple[str, Any]]:
    """The stateful objects and modules in an object, each under its shortest path."""
    backends = loaded_backends()
    seen = {id(value): value for value in (target, *skipped)}
    queue = collections.deque(attributes_of(target).items())
    while queue:
        path, value = queue.popleft()
        if id(value) in seen or isinstance(value, _CODE | _PLAIN | str):
            continue
        seen[id(value)] = value
        if is_stateful(value) or any(backend.is_module(value) for backend in backends):
            yield path, value
        else:
            queue.extend((f"{path}.{key}", item) for key, item in _members(value))


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and those in its slots."""
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def backend_of(module: Any) -> Backend | None:
    """The back end whose framework's module it is."""
    return next((backend for backend in loaded_backends() if backend.is_module(module)), None)


def _members(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        # Other keys may print their address, which the next process would not find.
        return ((k if isinstance(k, str) else i, v) for i, (k, v) in enumerate(value.items()))
    if isinstance(value, list | tuple | collections.deque):
        return enumerate(value)
    return attributes_of(value).items()


def _variables(part: Any) -> dict[str, Any]:
    backend = backend_of(part)
    return {} if backend is None else backend.variables(part)


def _part_state(part: Any) -> Any:
    backend = None if is_stateful(part) else backend_of(part)
    if backend is None:
        return part.get_state()
    return {
        "variables": {k: np.array(backend.numpy(v)) for k, v in backend.variables(part).items()},
        "attributes": capture({k: v for k, v in vars(part).items() if _is_plain(v)}),
    }


def _set_part_state(part: Any, state: Any) -> None:
    backend = None if is_stateful(part) else backend_of(part)
    if backend is None:
        part.set_state(state)
        return
    variables, stored = backend.variables(part), state["variables"]
    shapes = {(name, tuple(variable.shape)) for name, variable in variables.items()}
    if different := shapes ^ {(name, value.shape) for name, value in stored.items()}:
        raise StateError(
            f"A stored {type(part).__name__} differs in {sorted(different)}. Build it as the run "
            "did, and call it once if it makes its variables lazily."
        )
    for name, variable in variables.items():
        backend.assign(variable, stored[name])
    vars(part).update(restore(vars(part), state["attributes"]))


def _is_plain(value: Any) -> bool:
    """Whether it is a counter, a statistic or a generator, and no subclass such as an enum."""
    is_numpys = isinstance(value, np.ndarray | np.generic | np.random.Generator)
    return is_numpys or type(value) in (bool, int, float)
