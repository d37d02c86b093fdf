"""Finds all objects that an algorithm holds, however deeply, and gives each of them a path."""

import collections
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from garage_lite.core.adjustable import Adjustable, setting_types
from garage_lite.core.attributes import (
    FRAMEWORK_PACKAGES,
    attributes_of,
    framework_names,
    library_names,
    package_of,
    transient_names,
    users_names,
)
from garage_lite.core.backend import Backend, loaded_backends
from garage_lite.core.blueprint import Configurable
from garage_lite.core.modules import backend_of, inspector_of
from garage_lite.core.naming import cached_by_class
from garage_lite.core.protocols import NativeModule
from garage_lite.core.state import Stateful, is_stateful, named_fields

#: Classes, modules and functions, which are never searched for parts.
CODE = type | types.ModuleType | types.FunctionType | types.MethodType | types.BuiltinFunctionType
#: The exact types of the plain values that JSON can hold.
SCALARS = frozenset({type(None), bool, int, float, str})
#: Types that cannot hold a part.
_PLAIN_TYPES = SCALARS | {bytes, np.ndarray, np.float32, np.float64, np.int64, np.bool_}
_CONTAINERS = dict | list | tuple | collections.deque


@runtime_checkable
class _Runner(Protocol):
    """A runner. An algorithm's attributes may refer to one, but it is never stored."""

    def step_epochs(self) -> Iterator[int]: ...


class Delegate(Stateful):
    """Saves the whole state of its `target`. A graph records only the paths inside the target."""

    target: Any


class Owner(NamedTuple):
    """An object, with those of its attributes that are not part of any named state."""

    value: Any
    attributes: dict[str, object]


class _Edge(NamedTuple):
    """A reference from an owner to a value that the search has yet to visit."""

    path: str
    value: object
    #: Whether the value's state is already included in its owner's named state.
    is_named: bool
    is_layer: bool = False


class ObjectGraph:
    """The *parts* of an object: the stateful objects and framework modules that it holds.

    The search first follows the *library's edges*, which are named state and arguments, and then
    the *user's edges*, which are all other attributes. Each object gets its shortest path. A path
    joins attributes with ".", a module's children with "/" and its variables with ":", as in
    "helper.net/0:weight". The root's path is "".

    Args:
        shared: Objects that the attributes may refer to but do not own, such as the sampler.
        left_to_arguments: Settings of the root to skip, since they are stored as its arguments.

    Attributes:
        objects: Everything that has a path: the parts, their layers and their variables.
        owners: The root, the parts and their layers.
        modules: The back end of each owner that is a framework's module.
        users_parts: The parts that the root's constructor may not make again, such as a network
            that a user added later.
        unnamed_parts: The `users_parts` whose state is not included in any named state.
    """

    def __init__(
        self,
        root: object,
        shared: Mapping[str, object] | None = None,
        left_to_arguments: Iterable[str] = (),
    ) -> None:
        self.objects: dict[str, Any] = {}
        self.owners: dict[str, Owner] = {}
        self.modules: dict[str, Backend] = {}
        self.users_parts: dict[str, Any] = {}
        self.unnamed_parts: dict[str, Any] = {}
        self._paths: dict[int, str] = {}
        self._homes: dict[str, str] = {}
        self._replacements: set[int] = set()
        self._seen: dict[int, object] = {}  # It holds the objects, so that no id is reused.
        self._root = root
        self._left_to_arguments = frozenset(left_to_arguments)
        self._backends = loaded_backends()
        self._users_edges: collections.deque[_Edge] = collections.deque()
        for name, value in (shared or {}).items():
            self._add(f"shared:{name}", value)
        self._add("", root)
        self._follow_library_edges(self._add_owner("", root, home=None), home=None)
        self._follow_users_edges()

    def parts(self) -> list[Any]:
        """The root and all of its parts, without their layers."""
        return [owner.value for path, owner in self.owners.items() if "/" not in path]

    def networks(self) -> list[NativeModule]:
        """The framework modules. The policy comes first, since its device is the run's device."""
        return [self.objects[path] for path in sorted(self.modules, key=lambda p: p != "policy")]

    def library_objects(self) -> dict[str, Any]:
        """The `objects` that the root's own constructor makes."""
        return {path: value for path, value in self.objects.items() if path not in self._homes}

    def path_of(self, value: object) -> str | None:
        return self._paths.get(id(value))

    def home_of(self, path: str) -> str | None:
        """The path of the user's part that holds this path. None for the library's objects."""
        return self._homes.get(path)

    def _add(self, path: str, value: object, home: str | None = None) -> None:
        if id(value) not in self._paths:
            self.objects[path], self._paths[id(value)] = value, path
            if home is not None:
                self._homes[path] = home

    def _is_new(self, value: object) -> bool:
        is_value = type(value) in _PLAIN_TYPES or isinstance(value, CODE | np.generic)
        return not (is_value or id(value) in self._paths or id(value) in self._seen)

    def _follow_library_edges(self, edges: list[_Edge], home: str | None) -> None:
        queue = collections.deque(edges)
        while queue:
            edge = queue.popleft()
            path, value, is_named, _ = edge
            if not self._is_new(value):
                continue
            if id(value.target if isinstance(value, Delegate) else value) in self._replacements:
                continue  # A user assigned it, so it is found again among the user's edges.
            if isinstance(value, Delegate):
                for inner, held in ObjectGraph(value.target).objects.items():
                    self._add(f"{path}({inner})", held, home)
            elif isinstance(value, _CONTAINERS):
                queue.extend(_Edge(*item, is_named) for item in _items(path, value))
            elif self._is_stored_by_itself(edge, home):
                self._users_edges.append(edge)
            else:
                self._add(path, value, home)
                if isinstance(value, Stateful):
                    queue.extend(self._add_owner(path, value, home))

    def _is_stored_by_itself(self, edge: _Edge, home: str | None) -> bool:
        """Whether a part on a library's edge may be a user's, as an optimizer's modules may be."""
        if not self._is_part(edge.value):
            return False
        if home is None:
            return not (edge.is_named or edge.is_layer)
        is_internal = edge.is_named and package_of(type(edge.value)) == "garage_lite"
        return isinstance(edge.value, Configurable) or not is_internal

    def _follow_users_edges(self) -> None:
        while self._users_edges:
            path, value, is_named, _ = self._users_edges.popleft()
            if not self._is_new(value):
                continue
            self._seen[id(value)] = value
            held = []
            if isinstance(value, _CONTAINERS):
                held = _items(path, value)
            elif self._is_part(value):
                self._add_users_part(path, value, is_named)
            elif isinstance(value, Configurable):
                held = _items(path, value.arguments())
            elif _is_runner(type(value)):
                self._add("shared:runner", value)
            elif package_of(type(value)) not in ("garage_lite", *FRAMEWORK_PACKAGES):
                # A library's other objects, such as a compiled function, pickle in their own way.
                held = _items(path, attributes_of(value))
            self._users_edges.extend(_Edge(*item, is_named) for item in held)

    def _add_users_part(self, path: str, part: object, is_named: bool) -> None:
        self._add(path, part, home=path)
        self.users_parts[path] = part
        if not is_named:
            self.unnamed_parts[path] = part
        # Any other part has a `get_state` of its own, which decides what is kept.
        if isinstance(part, Stateful) or backend_of(part, self._backends):
            self._follow_library_edges(self._add_owner(path, part, home=path), home=path)

    def _is_part(self, value: object) -> bool:
        """A `Configurable` that is only its arguments, such as a batch, is a plain value."""
        if backend_of(value, self._backends):
            return True
        if isinstance(value, Configurable) and type(value).get_state is Stateful.get_state:
            return bool(named_fields(type(value)) or self._unnamed_attributes(value))
        return is_stateful(value)

    def _add_owner(self, path: str, owner: object, home: str | None) -> list[_Edge]:
        """Record an owner, queue the user's edges from it, and return the library's edges."""
        attributes = self._unnamed_attributes(owner)
        edges = []
        if backend := backend_of(owner, self._backends):
            attributes = self._module_attributes(owner, backend, attributes)
            edges = self._add_layers(path, owner, backend, home)
        self.owners[path] = Owner(owner, attributes)
        prefix = f"{path}." if path else ""
        named = named_fields(type(owner))
        held = attributes_of(owner)
        for name in attributes.keys() & library_names(type(owner)):
            self._replacements.update(map(id, _itself_and_items(attributes[name])))
        in_named = {id(part) for name in named for part in _itself_and_items(held.get(name))}
        self._users_edges.extend(
            _Edge(prefix + name, value, id(value) in in_named) for name, value in attributes.items()
        )
        if not isinstance(owner, Stateful):
            return edges
        if isinstance(held.get("backend"), Backend):  # So that a reference moves with the part.
            self._add(f"{prefix}backend", held["backend"], home)
        names = [*named]
        if owner is self._root or isinstance(owner, Adjustable):
            names += [name for name in setting_types(type(owner)) if name not in named]
        skipped = {*attributes, *transient_names(type(owner))}
        return edges + [
            _Edge(prefix + name.lstrip("_"), held[name], id(held[name]) in in_named)
            for name in names
            if name in held and name not in skipped
        ]

    def _add_layers(
        self, path: str, module: NativeModule, backend: Backend, home: str | None
    ) -> list[_Edge]:
        """Record a module's variables and layers. Return edges to layers that are components."""
        inspector = inspector_of(backend)
        components = []
        self.modules[path] = backend
        for name, variable in inspector.variables(module).items():
            self._add(f"{path}:{name}", variable, home)
        for name, child in inspector.children(module).items():
            if isinstance(child, Stateful):
                components.append(_Edge(f"{path}/{name}", child, is_named=False, is_layer=True))
            elif id(child) not in self._paths:
                self._add(f"{path}/{name}", child, home)
                components += self._add_owner(f"{path}/{name}", child, home)
        return components

    def _unnamed_attributes(self, owner: object) -> dict[str, object]:
        """The attributes that must be stored besides the named state: those that a user set."""
        cls = type(owner)
        skipped = library_names(cls) | transient_names(cls) | set(named_fields(cls))
        if isinstance(owner, Adjustable):
            skipped -= (owner._assigned or frozenset()) - transient_names(cls)
        if owner is self._root:
            skipped |= self._left_to_arguments
        return {name: value for name, value in attributes_of(owner).items() if name not in skipped}

    def _module_attributes(
        self, module: NativeModule, backend: Backend, attributes: dict[str, object]
    ) -> dict[str, object]:
        """A module's attributes without its layers, its code and the framework's bookkeeping."""
        inspector = inspector_of(backend)
        cls = type(module)
        structure = {**inspector.children(module), **inspector.variables(module)}
        structural = {name.partition(".")[0] for name in structure}
        settings = inspector.layer_settings(module)
        own = {
            name: value
            for name, value in attributes.items()
            if (name[0] != "_" or name in users_names(cls))
            and name not in framework_names(cls)
            and name not in structural
            and not callable(value)
            and not any(backend.is_module(leaf) for leaf in _itself_and_items(value))
        }
        return {**{k: v for k, v in settings.items() if k in attributes}, **own}


@cached_by_class
def _is_runner(cls: type) -> bool:
    return issubclass(cls, _Runner)


def _itself_and_items(value: object) -> list[object]:
    items = _items("", value) if isinstance(value, _CONTAINERS) else []
    return [value, *(item for _, item in items)]


def _items(path: str, container: Iterable[object]) -> list[tuple[str, object]]:
    """The path and value of each item that may hold parts. A list of numbers is skipped fast."""
    values = container.values() if isinstance(container, dict) else container
    if _PLAIN_TYPES.issuperset(map(type, values)):
        return []
    pairs: Iterable[tuple[int | str, object]] = enumerate(values)
    if isinstance(container, dict):
        # A key that is no string may print as its address, which would differ in the next process.
        keys = (key if isinstance(key, str) else index for index, key in enumerate(container))
        pairs = zip(keys, values, strict=True)
    return [(f"{path}.{key}", item) for key, item in pairs if type(item) not in _PLAIN_TYPES]
