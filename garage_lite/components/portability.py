"""Copies a component to another back end, by building it there and setting its state."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from garage_lite.components import subclasses
from garage_lite.core import ConfigError, get_backend
from garage_lite.core.backend import backend_module
from garage_lite.core.blueprint import rebuild

if TYPE_CHECKING:
    from garage_lite.components.component import Component


def copy_to_backend(component: "Component", backend: str, device: str) -> "Component":
    """Do the work of `Component.to_backend`."""
    base = subclasses.built_in_base(type(component))
    reason = _why_not_copyable(component, backend)
    if reason or base is None:
        raise ConfigError(f"{component.name} cannot move to {backend}: {reason}.")
    arguments = _arguments_on(component, backend, device)
    # The back ends name their modules and classes alike, as in `policies.GaussianMLPPolicy`.
    classes = vars(backend_module(backend, base.__module__.rpartition(".")[2]))
    if base.__name__ not in classes:
        raise ConfigError(f"The {backend} back end has no {base.__name__}.")
    get_backend(backend, device)  # Refuses a missing device, which `rebuild` would only warn of.
    copy: Component = rebuild(classes[base.__name__], {**arguments, "device": device})
    state = base.get_state(component)
    names = copy.named_variables().keys()
    if not names >= state["variables"].keys():
        state["variables"] = {name: state["variables"][name] for name in names}
        state["optimizer"] = None  # Its moments include the variables that are left out.
    copy.set_state({**state, "attributes": {}})
    return copy


def argument_values(arguments: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Each argument's name and value. A dict, such as a team's members, gives all its values."""
    for name, value in arguments.items():
        if isinstance(value, dict):
            yield from ((name, each) for each in value.values())
        else:
            yield name, value


def _why_not_copyable(component: "Component", backend: str) -> str | None:
    if reason := component._forward_obstacle():
        return reason
    if backend == "np":  # A copy that only acts can do without the variables of a subclass.
        return None
    added = sorted(name for name, _ in component._variable_shapes() - component._built_in_shapes)
    return f"its built-in class has no {', '.join(added)}" if added else None


def _arguments_on(component: "Component", backend: str, device: str) -> dict[str, object]:
    """The component's arguments, with the components among them copied to the back end too."""
    parts = {id(part): part for part in component._components_in_arguments()}
    copies = {key: part.to_backend(backend, device=device) for key, part in parts.items()}

    def moved(value: object) -> object:
        if isinstance(value, dict):
            return {key: copies.get(id(each), each) for key, each in value.items()}
        return copies.get(id(value), value)

    return {name: moved(value) for name, value in component._built_in_arguments().items()}
