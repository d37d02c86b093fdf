"""Looks inside the frameworks' modules, for what their weights alone do not say."""

import abc
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core.backend import Backend, Tensor, backend_module, loaded_backends
from garage_lite.core.errors import StateError
from garage_lite.core.state import is_stateful


class Place(NamedTuple):
    """A tensor's part of a block of memory. Offsets and strides count items."""

    block: object
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def layout_within(self, other: "Place") -> list[Any] | None:
        """Its offset from the other, shape and strides, or None if it does not lie in that."""
        if self.block != other.block or not other.offset <= self.offset <= self._end <= other._end:
            return None
        return [self.offset - other.offset, self.shape, self.strides]

    @property
    def _end(self) -> int:
        return self.offset + sum((n - 1) * k for n, k in zip(self.shape, self.strides, strict=True))


class Inspector(abc.ABC):
    """A method that takes a module concerns that module itself, without its children."""

    @abc.abstractmethod
    def children(self, module: Any) -> dict[str, Any]: ...

    @abc.abstractmethod
    def variables(self, module: Any) -> dict[str, Any]:
        """Every object that stands for one of its variables."""

    @abc.abstractmethod
    def switched_off(self, module: Any) -> list[str]:
        """The names of its frozen variables, and its flags such as "training" that are false."""

    @abc.abstractmethod
    def switch_off(self, module: Any, names: Collection[str]) -> None:
        """Switch these off, and all others on."""

    def is_lazy(self, module: Any) -> bool:
        """Whether it has variables that wait for their shape."""
        return False

    def layer_settings(self, module: Any) -> dict[str, Any]:
        """The framework's own attributes that users change in training, such as a dropout rate."""
        return {}

    @abc.abstractmethod
    def optimizer_settings(self, value: Any) -> list[dict[str, Any]] | None:
        """Those of each group of one of the framework's optimizers. None for any other object."""

    def python_constants(self, value: Any) -> object:
        """What a compiled function would hold of one of the framework's objects, or None."""
        return None

    def place_in_memory(self, value: Any) -> Place | None:
        """Where a tensor's numbers are, if the framework lets tensors share them."""
        return None

    def view(self, variable: Tensor, layout: Sequence[Any]) -> Tensor:
        """The tensor whose `layout_within` this variable was that."""
        raise NotImplementedError

    def gradient(self, value: Any) -> Tensor | None:
        """What a variable has accumulated. None for any other object."""
        return None

    def set_gradient(self, variable: Tensor, gradient: Any) -> None:  # noqa: B027
        """Take an array or a tensor, if the framework accumulates gradients."""


def backend_of(module: Any, backends: list[Backend] | None = None) -> Backend | None:
    """The back end whose framework's module it is."""
    return next((b for b in backends or loaded_backends() if b.is_module(module)), None)


def inspector_of(backend: Backend) -> Inspector:
    return backend_module(backend.name, "inspection").INSPECTOR


def loaded_inspectors() -> list[Inspector]:
    return [inspector_of(backend) for backend in loaded_backends() if backend.name != "np"]


def members(module: Any) -> dict[str, Any]:
    """A module's variables, its descendants and theirs, by path. Of anything else, nothing."""
    backend = backend_of(module)
    return {} if backend is None else dict(_members(inspector_of(backend), module, "", set()))


def _members(
    inspector: Inspector, module: Any, prefix: str, seen: set[int]
) -> Iterator[tuple[str, Any]]:
    seen.add(id(module))
    for name, variable in inspector.variables(module).items():
        yield f"{prefix}:{name}", variable
    for name, child in inspector.children(module).items():
        if id(child) not in seen:
            yield f"{prefix}/{name}", child
            yield from _members(inspector, child, f"{prefix}/{name}", seen)


def is_built(part: Any, stored: Any = None) -> bool:
    """False for a module that has yet to make its variables, or those of a stored state."""
    backend = None if is_stateful(part) else backend_of(part)
    if backend is None:
        return True
    if stored and stored["variables"] and not backend.variables(part):
        return False
    layers = [part, *filter(backend.is_module, members(part).values())]
    return not any(map(inspector_of(backend).is_lazy, layers))


def get_part_state(part: Any) -> Any:
    """That of a stateful object, or the weights of a module. None if it has none yet."""
    backend = None if is_stateful(part) else backend_of(part)
    if backend is None:
        return part.get_state()
    if not is_built(part):
        return None
    return {
        "variables": {k: np.array(backend.numpy(v)) for k, v in backend.variables(part).items()}
    }


def set_part_state(part: Any, state: Any) -> None:
    backend = None if is_stateful(part) else backend_of(part)
    if backend is None:
        part.set_state(state)
    elif problem := misfit(part, state):
        raise StateError(
            f"A stored {type(part).__name__} is not like this one: {problem}. Build it as the run "
            "did, and call it once if it makes its variables lazily."
        )
    elif state is not None:
        for name, variable in backend.variables(part).items():
            backend.assign(variable, state["variables"][name])


def misfit(part: Any, state: Any) -> str | None:
    """Why a module cannot take these weights, if it cannot."""
    backend = None if is_stateful(part) else backend_of(part)
    if backend is None or state is None:
        return None
    own = {(name, tuple(variable.shape)) for name, variable in backend.variables(part).items()}
    different = own ^ {(name, value.shape) for name, value in state["variables"].items()}
    return f"they differ in {sorted(different)}" if different else None
