"""Saves all of an object: its named state, and every other attribute too."""

import contextlib
import contextvars
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from garage_lite.core import devices, former_states, spares
from garage_lite.core.attributes import constructor_names
from garage_lite.core.edit_detection import describe_setting, is_editable
from garage_lite.core.errors import StateError, warn_caller
from garage_lite.core.modules import backend_of, get_part_state, inspector_of
from garage_lite.core.object_graph import SCALARS, Delegate, ObjectGraph
from garage_lite.core.restoring import Restoration
from garage_lite.core.state import HasState, State, Stateful, is_stateful

#: The key in a state under which everything but the named state is stored.
UNNAMED = "unnamed"

#: The ids of the objects whose unnamed state an outer `get_state` is already saving.
_covered: contextvars.ContextVar[Collection[int]] = contextvars.ContextVar("covered", default=())


class WholeState(Delegate):
    """Saves and restores any object, whether or not it has `get_state` and `set_state`.

    Its *parts*, the stateful objects and framework modules that it holds, are restored in place,
    so that others who hold them see the change. Parts that the object lacks are made again. The
    other attributes are pickled, and still point at the parts and their layers afterwards.

    Args:
        shared: Objects that the attributes may refer to but do not own, such as the runner.
        former_parts: The parts from a snapshot of version 1, if the target has no attributes yet.
    """

    def __init__(
        self,
        target: object,
        shared: Mapping[str, object] | None = None,
        former_parts: dict[str, object] | None = None,
    ) -> None:
        self.target = target
        self._shared = shared or {}
        self._former_parts = former_parts
        self._warned_of: set[str] = set()
        self.mark_start()

    def mark_start(self) -> None:
        """Record how the object is set up now, so that a restore can tell what the user edited."""
        graph = self.graph()
        self._first_parts = dict(graph.users_parts)
        self._start = _settings_of(graph)

    def graph(self) -> ObjectGraph:
        return ObjectGraph(self.target, self._shared)

    def get_state(self) -> State:
        graph = self.graph()
        is_named = isinstance(self.target, Stateful)
        with _covering(graph):
            named = self.target.get_state() if is_named else {}
            unnamed = _capture(graph, self._warned_of)
        parts = graph.users_parts.items()
        unnamed["new_parts"] = [p for p, part in parts if self._first_parts.get(p) is not part]
        unnamed["start"] = self._start
        return {**named, UNNAMED: unnamed}

    def set_state(self, state: State) -> None:
        graph = self.graph()
        if UNNAMED in state:
            restoration = Restoration(graph, state[UNNAMED], self._start)
            with _covering(graph):
                restoration.run()
            self._start, self._first_parts = restoration.start(), restoration.first_parts()
        elif not isinstance(self.target, Stateful):
            former_states.set_plain_state(self.target, state, self._shared, self._former_parts)
            self.mark_start()
        if isinstance(self.target, Stateful):
            self.target.set_state({key: value for key, value in state.items() if key != UNNAMED})


def as_stateful(value: object, shared: Mapping[str, object] | None = None) -> HasState:
    """The value itself if it has `get_state` and `set_state`, and else a `WholeState` of it."""
    return value if is_stateful(value) else WholeState(value, shared)


def with_unnamed(
    owner: Stateful, get_named: Callable[[], State], left_to_arguments: Collection[str]
) -> State:
    """The named state from `get_named`, plus the owner's other attributes if it has any.

    A `get_state` calls this to keep the attributes that a user's subclass adds.
    """
    if id(owner) in _covered.get():
        return get_named()
    graph = ObjectGraph(owner, left_to_arguments=left_to_arguments)
    with _covering(graph):
        named, unnamed = get_named(), _capture(graph, set())
    return {**named, UNNAMED: unnamed} if any(unnamed.values()) else named


def set_unnamed(owner: Stateful, state: State) -> None:
    """The counterpart of `with_unnamed`. Call it before the named state is set."""
    if state.get(UNNAMED):
        Restoration(ObjectGraph(owner), state[UNNAMED], {}).run()


@contextlib.contextmanager
def _covering(graph: ObjectGraph) -> Iterator[None]:
    """In this scope the graph's owners give only their named state, so nothing is saved twice."""
    token = _covered.set({id(owner.value) for owner in graph.owners.values()})
    try:
        yield
    finally:
        _covered.reset(token)


def _capture(graph: ObjectGraph, warned_of: set[str]) -> State:
    """The unnamed state of all the graph's owners, which a `Restoration` reads."""
    pickler = spares.GraphPickler(graph)
    values: dict[str, State] = {}
    others: dict[tuple[str, str], object] = {}
    for path, owner in graph.owners.items():
        for name, value in owner.attributes.items():
            if type(value) in SCALARS:
                values.setdefault(path, {})[name] = value
            else:
                others[path, name] = value
    left_out = []
    try:
        rest = pickler.dump(others)[0] if others else None
    except StateError:
        left_out = [key for key in others if not _can_dump(graph, key, others[key], warned_of)]
        rest = pickler.dump({key: v for key, v in others.items() if key not in left_out})[0]
    state: State = {
        "values": values,
        "rest": rest,
        "left_out": [list(key) for key in left_out],
        "parts": {path: get_part_state(part) for path, part in graph.unnamed_parts.items()},
        "kinds": {path: describe_setting(part) for path, part in graph.users_parts.items()},
        "spares": spares.dump_spares(graph, pickler),
        "switched_off": {path: names for path, names in _switched_off(graph).items() if names},
        "gradients": dict(_gradients(graph)),
    }
    state["frameworks"] = sorted(pickler.frameworks)
    if any(state.values()):
        device = devices.device_of(graph.networks())
        if device not in (None, "cpu"):
            state["device"] = device
    return state


def _can_dump(graph: ObjectGraph, key: tuple[str, str], value: object, warned_of: set[str]) -> bool:
    """Whether the attribute can be pickled. If not, this warns once that it is left out."""
    try:
        spares.GraphPickler(graph).dump(value)
    except StateError as error:
        name = f"{type(graph.owners[key[0]].value).__name__}.{key[1]}"
        if name not in warned_of:
            warned_of.add(name)
            warn_caller(
                f"Snapshots leave out {name}, which cannot be pickled ({error.__cause__}). If it "
                "changes in training, write get_state and set_state. To leave it out without this "
                "warning, list it in the class's transient_fields."
            )
        return False
    return True


def _switched_off(graph: ObjectGraph) -> dict[str, list[str]]:
    return {
        path: inspector_of(backend).switched_off(graph.objects[path])
        for path, backend in graph.modules.items()
    }


def _gradients(graph: ObjectGraph) -> Iterator[tuple[str, np.ndarray]]:
    for backend in set(graph.modules.values()):
        inspector = inspector_of(backend)
        for path, value in graph.objects.items():
            if (gradient := inspector.gradient(value)) is not None:
                yield path, np.array(backend.numpy(gradient))


def _settings_of(graph: ObjectGraph) -> State:
    """A `describe_setting` text for each attribute that a user may edit before resuming."""
    found: State = {}
    flags = _switched_off(graph)
    for path, (owner, attributes) in graph.owners.items():
        held = vars(owner) if backend_of(owner) is None and hasattr(owner, "__dict__") else {}
        names = constructor_names(type(owner))
        found[path] = {
            name: describe_setting(value)
            for name, value in {**held, **attributes}.items()
            if name in names or (name in attributes and is_editable(value))
        }
        if path in flags:
            found[path][":switched_off"] = describe_setting(flags[path])
    return found
