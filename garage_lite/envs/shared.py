"""Saves the state that envs keep on their classes and in globals, or share with each other.

A snapshot holds the class attributes and globals that have changed since the run began. The others
count as constants, and a resumed run takes them from today's code.
"""

import collections
import contextlib
import pickle
import sys
import types
import warnings
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import gymnasium
import numpy as np

from garage_lite.core import State, Stateful, sources, stored_code
from garage_lite.core.attributes import FRAMEWORK_PACKAGES
from garage_lite.core.fingerprint import fingerprint
from garage_lite.envs import chain, code, contents, generators, pickling

#: A larger value is taken for a cache, and is not written into every snapshot.
_MOST_BYTES = 2**24
_CONTAINERS = (list, dict, set, collections.deque, np.ndarray)
_ABSENT = object()

_Definition: TypeAlias = type | types.FunctionType
#: An attribute of a layer, as a state stores it: [the env's index, the layer's position, a name].
_Location: TypeAlias = list[Any]


class Variable(NamedTuple):
    """An attribute of a class, or an entry of a module's globals."""

    holder: type | dict[str, object]
    name: str

    def get(self) -> object:
        names = vars(self.holder) if isinstance(self.holder, type) else self.holder
        return names.get(self.name, _ABSENT)

    def set(self, value: object) -> None:
        if isinstance(self.holder, type):
            setattr(self.holder, self.name, value)
        elif value is _ABSENT:
            self.holder.pop(self.name, None)
        else:
            self.holder[self.name] = value


class Scope:
    """The users' classes and globals that some envs' code can reach.

    Attributes:
        variables: The variables by a key such as "mazes:Maze.count". A key may have several,
            because each pickle of a class or function brings its own copy.
    """

    def __init__(self, envs: Sequence[object]) -> None:
        self.variables: dict[str, list[Variable]] = {}
        self._classes: dict[str, list[type]] = {}
        self._seen: dict[int, _Definition] = {}
        kinds = {type(layer) for env in envs for layer in chain.layers(env)}
        self._packages = {code.package_of(kind) for kind in kinds} - {"gym"}
        for env in envs:
            layers = list(chain.layers(env))
            for value in [*layers, *(value for _, value in contents.of_layers(layers))]:
                self._visit(value)

    def values(self) -> dict[str, object]:
        """The values of the variables that hold data, and not code or modules."""
        found = ((key, variables[0].get()) for key, variables in self.variables.items())
        return {key: value for key, value in found if _is_data(value)}

    def places_of(self, key: str) -> list[Variable]:
        """The variables of a key, even for a class attribute that only the stored run had added."""
        owner, _, name = key.rpartition(".")
        return self.variables.get(key) or [Variable(c, name) for c in self._classes.get(owner, ())]

    def _should_visit(self, definition: _Definition) -> bool:
        """Whether a class or function is the user's code, and is met for the first time."""
        if id(definition) in self._seen:
            return False
        self._seen[id(definition)] = definition
        module = code.module_of(definition)
        if code.is_known(module) and module != "__main__":
            return False
        is_unimported = module not in sys.modules  # Its code came in a pickle.
        is_in_env_package = module.partition(".")[0] in self._packages
        return is_unimported or is_in_env_package or sources.source_of(module) is not None

    def _visit(self, value: object) -> None:
        if isinstance(value, types.FunctionType):
            if self._should_visit(value):
                self._visit_function(value)
            return
        for cls in (value if isinstance(value, type) else type(value)).__mro__:
            if self._should_visit(cls):
                owner = f"{cls.__module__}:{cls.__qualname__}"
                self._classes.setdefault(owner, []).append(cls)
                for name, member in list(vars(cls).items()):
                    for function in code.functions_in(member):
                        self._visit(function)
                    self._add(f"{owner}.{name}", Variable(cls, name))

    def _visit_function(self, function: types.FunctionType) -> None:
        used = code.references(function.__code__)
        for name in sorted(used.globals):
            self._add(f"{code.module_of(function)}:{name}", Variable(function.__globals__, name))
            module = function.__globals__.get(name)
            if isinstance(module, types.ModuleType) and sources.source_of(module.__name__):
                for inner in sorted(used.names & vars(module).keys()):
                    self._add(f"{module.__name__}:{inner}", Variable(vars(module), inner))
        for _, held in contents.parts_of(function):  # Such as the function under a decorator.
            if isinstance(held, type | types.FunctionType):
                self._visit(held)

    def _add(self, key: str, variable: Variable) -> None:
        if variable.name.startswith(("__", "_abc_", "@")):
            return
        known = self.variables.setdefault(key, [])
        if not any(each.holder is variable.holder for each in known):
            known.append(variable)
            self._visit(variable.get())


class SharedState:
    """The changed class attributes and globals of some envs, and the objects that they share.

    Make it when the envs start, or just before they are restored.
    """

    def __init__(self, envs: Sequence[object]) -> None:
        self._envs = envs
        values = Scope(envs).values()
        self._first = {key: _summary(value) for key, value in values.items()}
        self._aliases = {key for key, _ in _links(envs, values)}
        self._changed: set[str] = set()

    def get_state(self) -> State:
        values = Scope(self._envs).values()
        summaries = {key: _summary(value) for key, value in values.items()}
        self._changed |= {key for key, text in summaries.items() if text != self._first.get(key)}
        pickles, left_out = {}, []
        for key in sorted(key for key in self._changed if summaries.get(key) is not None):
            if (data := _dump(values[key])) is None:
                left_out.append(key)
            else:
                pickles[key] = data
        # The other variables of the same owner are left out too. A flag such as `is_connected`
        # would be wrong without the connection that could not be saved.
        owners = set(map(_owner, left_out))
        left_out += [key for key in pickles if _owner(key) in owners]
        return {
            "values": [[key, data] for key, data in pickles.items() if key not in left_out],
            "left_out": left_out,
            "links": _links(self._envs, values),
        }

    def set_state(self, state: State) -> None:
        """Restore the shared state. The envs must have been given their own states first."""
        scope, reading = Scope(self._envs), stored_code.current_reading()
        # An edited script keeps today's globals. The user has already been warned of that.
        is_edited = reading.builds_parts and bool(reading.replacements)
        for key, data in state["values"]:
            if is_edited and _owner(key) == "__main__":
                continue
            value = pickling.load(data)
            for variable in scope.places_of(key):
                if not _overwrite(variable.get(), value):
                    variable.set(value)
            self._changed.add(key)
        values = Scope(self._envs).values()
        for key, places in state["links"]:
            if key is None or key in self._changed or key in self._aliases:
                self._link(places, values.get(key))
        if state["left_out"]:
            warnings.warn(
                f"The run may not go on exactly: it had changed {_listed(state['left_out'])}, "
                "which a snapshot cannot hold. Keep such state in attributes of the env.",
                stacklevel=2,
            )

    def _link(self, places: list[_Location], value: object) -> None:
        """Make these attributes one object again: `value`, or else the first attribute's."""
        for index, position, name in places:
            own = chain.attributes(list(chain.layers(self._envs[index]))[position])
            value = own.get(name) if value is None else value
            if name in own and type(own[name]) is type(value):
                own[name] = value


def data_of(envs: Sequence[object]) -> dict[str, object]:
    """By name, the attributes of the envs' classes, and the globals that their code uses."""
    values = Scope(envs).values().items()
    return {short_name(key): value for key, value in values if not _belongs_to_the_run(value)}


def parts_of(envs: Sequence[object]) -> dict[str, object]:
    """The values of `data_of`, and all the objects inside them."""
    roots = [((name,), value) for name, value in data_of(envs).items()]
    return {"".join(route): value for route, value in contents.walk(roots, _belongs_to_the_run)}


def short_name(key: str) -> str:
    """A key without its module and its enclosing functions, such as "Maze.count"."""
    return key.partition(":")[2].rpartition("<locals>.")[2]


def _owner(key: str) -> str:
    """The class that holds a key's variable, or the module if the variable is a global."""
    return key.rpartition(".")[0] if "." in key.partition(":")[2] else key.partition(":")[0]


def _listed(keys: Sequence[str]) -> str:
    return ", ".join(map(short_name, keys))


def _is_data(value: object) -> bool:
    is_code = isinstance(value, type | types.ModuleType) or hasattr(type(value), "__get__")
    return value is not _ABSENT and not is_code


def _belongs_to_the_run(value: object) -> bool:
    """Whether a value is an env, a network, a runner or a library part, none of them saved here."""
    kind = type(value)
    if generators.is_generator(value) or issubclass(kind, gymnasium.Space):
        return False
    is_env = hasattr(kind, "step") and hasattr(kind, "reset")
    packages = {code.package_of(base) for base in kind.__mro__}
    is_network = bool(packages & FRAMEWORK_PACKAGES) and not hasattr(kind, "__array__")
    return is_env or is_network or issubclass(kind, Stateful) or hasattr(kind, "step_epochs")


def _summary(value: object) -> int | None:
    """A checksum that changes with the value. None if it holds something that is not saved here."""
    texts = []
    for route, part in contents.walk([((), value)], _belongs_to_the_run, with_atoms=True):
        if not contents.is_atom(part) and _belongs_to_the_run(part):
            return None
        texts.append(f"{route}{describe(part)}")
    return zlib.crc32("".join(texts).encode(errors="replace"))


def describe(part: object) -> str:
    """A text that changes when an object does, but not when the objects inside it do."""
    if contents.is_atom(part):
        return fingerprint(part)
    if generators.is_generator(part):
        return f"a generator #{generators.checksum(part):08x}"
    if type(part) is np.ndarray and part.nbytes <= _MOST_BYTES and not part.dtype.hasobject:
        return f"{fingerprint(part)} #{zlib.crc32(part.tobytes()):08x}"
    if isinstance(part, list | tuple | dict | collections.deque):
        return fingerprint(part) if len(part) > contents.MOST_ITEMS else f"{len(part)} items"
    if isinstance(part, Iterator) and code.is_known(code.module_of(type(part))):
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            return f"an iterator #{zlib.crc32(pickle.dumps(part)):08x}"
    if isinstance(part, types.GeneratorType) and part.gi_frame is not None:
        return fingerprint(dict(part.gi_frame.f_locals))
    is_whole = isinstance(part, set | frozenset | bytearray) or hasattr(type(part), "__array__")
    return fingerprint(part) if is_whole else f"a {type(part).__name__}"


def _dump(value: object) -> np.ndarray | None:
    """A pickle of the value. None if it is too large or cannot be pickled."""
    parts = (part for _, part in contents.walk([((), value)]))
    if sum(part.nbytes for part in parts if isinstance(part, np.ndarray)) > _MOST_BYTES:
        return None
    try:
        data = pickling.dump(value)
    except Exception:  # An object's own pickling code may raise anything.
        return None
    return data if data.size <= _MOST_BYTES else None


def _overwrite(current: Any, value: Any) -> bool:
    """Change an object in place, since others may refer to it. Returns whether that is possible."""
    if type(current) is not type(value) or contents.is_atom(value):
        return False
    if generators.is_generator(current):
        generators.set_state(current, generators.get_state(value))
    elif isinstance(current, np.ndarray):
        is_alike = (current.shape, current.dtype) == (value.shape, value.dtype)
        if not (is_alike and current.flags.writeable):
            return False
        current[...] = value
    elif isinstance(current, _CONTAINERS):
        refill(current, value)
    elif isinstance(current, gymnasium.Space) or _is_plain_object(current):
        refill(vars(current), vars(value))
    else:
        return False
    return True


def refill(container: Any, items: Any) -> None:
    """Make a list, deque, set or dict hold just these items."""
    container.clear()
    if isinstance(container, list | collections.deque):
        container.extend(items)
    else:
        container.update(items)


def _is_plain_object(value: object) -> bool:
    """Whether all of an object's state is in its `__dict__`."""
    if isinstance(value, types.SimpleNamespace):
        return True
    kind = type(value)
    if kind.__getstate__ is not object.__getstate__ or kind.__reduce__ is not object.__reduce__:
        return False
    return not hasattr(kind, "__slots__") and not callable(value) and hasattr(value, "__dict__")


def _links(envs: Sequence[object], values: dict[str, object]) -> list[list[Any]]:
    """Find the attributes whose object is also in a variable or in another env.

    Returns a pair for each such object: the variable's key or None, and a list of `_Location`s.
    """
    keys = {id(value): key for key, value in values.items()}
    places: dict[int, list[_Location]] = {}
    for index, env in enumerate(envs):
        for position, layer in enumerate(chain.layers(env)):
            if isinstance(layer, Stateful) or code.package_of(type(layer)) == "gymnasium":
                continue
            for name, value in chain.attributes(layer).items():
                if name not in contents.RECORDS and _can_change(value):
                    places.setdefault(id(value), []).append([index, position, name])
    return [
        [keys.get(identity), found]
        for identity, found in places.items()
        if identity in keys or found[0][0] != found[-1][0]
    ]


def _can_change(value: object) -> bool:
    if contents.is_atom(value) or _belongs_to_the_run(value):
        return False
    is_mutable = isinstance(value, (*_CONTAINERS, gymnasium.Space, Iterator))
    return is_mutable or generators.is_generator(value) or _is_plain_object(value)
