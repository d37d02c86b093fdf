"""Inspects torch and TensorFlow modules: their layers, variables, frozen flags and gradients."""

import abc
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core.backend import Backend, Tensor, backend_module, loaded_backends
from garage_lite.core.errors import StateError
from garage_lite.core.protocols import NativeModule
from garage_lite.core.state import State, is_stateful


class Place(NamedTuple):
    """Where a tensor lies in a block of memory. Offsets and strides count items, not bytes."""

    block: object
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def layout_within(self, other: "Place") -> list[Any] | None:
        """[offset from the other, shape, strides] if this lies inside the other, and else None."""
        if self.block != other.block or not other.offset <= self.offset <= self._end <= other._end:
            return None
        return [self.offset - other.offset, self.shape, self.strides]

    @property
    def _end(self) -> int:
        return self.offset + sum((n - 1) * k for n, k in zip(self.shape, self.strides, strict=True))


class Inspector(abc.ABC):
    """Looks inside one framework's modules. Each back end has one, in its `inspection.py`.

    A method that takes a module looks at that module alone, and not at its children.
    """

    @abc.abstractmethod
    def children(self, module: NativeModule) -> dict[str, NativeModule]: ...

    @abc.abstractmethod
    def variables(self, module: NativeModule) -> dict[str, Tensor]:
        """The module's variables by name, including any wrapper objects that stand for them."""

    @abc.abstractmethod
    def switched_off(self, module: NativeModule) -> list[str]:
        """The names of its frozen variables, and its flags such as "training" that are false."""

    @abc.abstractmethod
    def switch_off(self, module: NativeModule, names: Collection[str]) -> None:
        """Freeze or clear the named variables and flags, and unfreeze or set all the others."""

    def is_lazy(self, module: NativeModule) -> bool:
        """Whether the module has variables that get their shape only at its first call."""
        return False

    def layer_settings(self, module: NativeModule) -> dict[str, object]:
        """The framework's own attributes that users change in training, such as a dropout rate."""
        return {}

    @abc.abstractmethod
    def optimizer_settings(self, value: object) -> list[dict[str, object]] | None:
        """The settings of each group of this framework's optimizer. None for any other object."""

    def python_constants(self, value: object) -> object:
        """The Python values of a framework's object that compiling would freeze, or None."""
        return None

    def place_in_memory(self, value: object) -> Place | None:
        """Where a tensor's numbers are, if the framework lets tensors share them."""
        return None

    def view(self, variable: Tensor, layout: Sequence[Any]) -> Tensor:
        """The view of a variable that has this layout, as `Place.layout_within` gave it."""
        raise NotImplementedError

    def gradient(self, value: object) -> Tensor | None:
        """The gradient that a variable has accumulated. None for any other object."""
        return None

    def set_gradient(self, variable: Tensor, gradient: Tensor) -> None:  # noqa: B027
        """Set a variable's accumulated gradient, if the framework has such a thing."""


def backend_of(module: object, backends: list[Backend] | None = None) -> Backend | None:
    """The back end to which a torch or TensorFlow module belongs. None for any other object."""
    return next((b for b in backends or loaded_backends() if b.is_module(module)), None)


def inspector_of(backend: Backend) -> Inspector:
    return backend_module(backend.name, "inspection").INSPECTOR


def loaded_inspectors() -> list[Inspector]:
    return [inspector_of(backend) for backend in loaded_backends() if backend.name != "np"]


def members(module: object) -> dict[str, NativeModule | Tensor]:
    """A module's variables and layers at every depth, by path. Empty for any other object."""
    backend = backend_of(module)
    return {} if backend is None else dict(_members(inspector_of(backend), module, "", set()))


def _members(
    inspector: Inspector, module: NativeModule, prefix: str, seen: set[int]
) -> Iterator[tuple[str, NativeModule | Tensor]]:
    seen.add(id(module))
    for name, variable in inspector.variables(module).items():
        yield f"{prefix}:{name}", variable
    for name, child in inspector.children(module).items():
        if id(child) not in seen:
            yield f"{prefix}/{name}", child
            yield from _members(inspector, child, f"{prefix}/{name}", seen)


def _backend_of_plain_module(part: object) -> Backend | None:
    """As `backend_of`, but None for a module that has `get_state`, such as our components."""
    return None if is_stateful(part) else backend_of(part)


def is_built(part: object, stored: State | None = None) -> bool:
    """False for a module that makes its variables at its first call, and has not been called.

    Some such modules can be recognised only because their `stored` state has variables.
    """
    backend = _backend_of_plain_module(part)
    if backend is None:
        return True
    if stored and stored["variables"] and not backend.variables(part):
        return False
    layers = [part, *filter(backend.is_module, members(part).values())]
    return not any(map(inspector_of(backend).is_lazy, layers))


def get_part_state(part: Any) -> State | None:
    """The state of a stateful object, or a module's variables. None if it has yet to make them."""
    backend = _backend_of_plain_module(part)
    if backend is None:
        return part.get_state()
    if not is_built(part):
        return None
    return {
        "variables": {k: np.array(backend.numpy(v)) for k, v in backend.variables(part).items()}
    }


def set_part_state(part: Any, state: State | None) -> None:
    """The inverse of `get_part_state`."""
    backend = _backend_of_plain_module(part)
    if backend is None:
        part.set_state(state)
    elif problem := why_weights_do_not_fit(part, state):
        raise StateError(
            f"A stored {type(part).__name__} is not like this one: {problem}. Build it as the run "
            "did, and call it once if it makes its variables lazily."
        )
    elif state is not None:
        for name, variable in backend.variables(part).items():
            backend.assign(variable, state["variables"][name])


def why_weights_do_not_fit(part: object, state: State | None) -> str | None:
    """The reason why a module cannot take the stored weights, or None if it can."""
    backend = _backend_of_plain_module(part)
    if backend is None or state is None:
        return None
    own = {(name, tuple(variable.shape)) for name, variable in backend.variables(part).items()}
    different = own ^ {(name, value.shape) for name, value in state["variables"].items()}
    return f"they differ in {sorted(different)}" if different else None
