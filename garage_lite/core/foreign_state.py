"""Gives the state protocol to users' objects that do not have it."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from garage_lite.core import pickling
from garage_lite.core.backend import loaded_backends
from garage_lite.core.errors import StateError
from garage_lite.core.state import State, Stateful, is_stateful


class ForeignState(Stateful):
    """The state of any object, read from its attributes.

    Attributes that are stateful or are a framework's modules when this is made are its *parts*.
    They are restored in place, so that others who hold them see the change. The rest is pickled,
    and still points at those parts and their variables afterwards.

    Args:
        shared: Objects that the attributes may refer to but do not own, such as the runner.
    """

    def __init__(self, target: Any, shared: dict[str, Any] | None = None) -> None:
        self.target, self._shared = target, shared or {}
        borrowed = set(map(id, self._shared.values()))
        self._part_names = [
            name
            for name, value in self._attributes().items()
            if id(value) not in borrowed and (is_stateful(value) or _variables(value) is not None)
        ]
        self._unpicklable: set[str] = set()

    @property
    def parts(self) -> dict[str, Any]:
        return {name: self._attributes()[name] for name in self._part_names}

    def get_state(self) -> State:
        keys = {id(value): key for key, value in self._references().items()}

        def dump(names: Iterable[str]) -> np.ndarray:
            values = {name: self._attributes()[name] for name in names}
            return pickling.dump(values, lambda value: keys.get(id(value)))

        rest = [n for n in self._attributes() if n not in (*self._part_names, *self._unpicklable)]
        try:
            pickled = dump(rest)
        except StateError:
            for name in rest:
                try:
                    dump([name])
                except StateError as error:
                    self._leave_out(name, error)
            pickled = dump(name for name in rest if name not in self._unpicklable)
        return {
            "parts": {name: _part_state(part) for name, part in self.parts.items()},
            "rest": pickled,
        }

    def set_state(self, state: State) -> None:
        if missing := state["parts"].keys() - self._attributes().keys():
            kind = type(self.target).__name__
            raise StateError(f"The stored {kind} had {sorted(missing)}, which this one lacks.")
        self._part_names = list(state["parts"])
        for name, part in self.parts.items():
            _set_part_state(part, state["parts"][name])
        self._attributes().update(pickling.load(state["rest"], self._references().__getitem__))

    def _attributes(self) -> dict[str, Any]:
        return getattr(self.target, "__dict__", {})

    def _references(self) -> dict[str, Any]:
        references = {"": self.target, **{f"shared:{k}": v for k, v in self._shared.items()}}
        for name, part in self.parts.items():
            references[name] = part
            references.update({f"{name}:{k}": v for k, v in (_variables(part) or {}).items()})
        return references

    def _leave_out(self, name: str, error: StateError) -> None:
        self._unpicklable.add(name)
        warnings.warn(
            f"Snapshots leave out {type(self.target).__name__}.{name}, which cannot be pickled "
            f"({error.__cause__}). If it changes in training, write get_state and set_state.",
            stacklevel=2,
        )


def as_stateful(value: Any, shared: dict[str, Any] | None = None) -> Any:
    return value if is_stateful(value) else ForeignState(value, shared)


def _variables(value: Any) -> dict[str, Any] | None:
    backend = _backend_of(value)
    return None if backend is None else backend.variables(value)


def _backend_of(value: Any) -> Any:
    return next((backend for backend in loaded_backends() if backend.is_module(value)), None)


def _part_state(part: Any) -> Any:
    if is_stateful(part):
        return part.get_state()
    backend = _backend_of(part)
    return {name: np.array(backend.numpy(v)) for name, v in backend.variables(part).items()}


def _set_part_state(part: Any, state: Any) -> None:
    if is_stateful(part):
        part.set_state(state)
        return
    backend = _backend_of(part)
    variables = backend.variables(part)
    if different := variables.keys() ^ state.keys():
        raise StateError(f"A stored {type(part).__name__} differs in {sorted(different)}.")
    for name, variable in variables.items():
        backend.assign(variable, state[name])
