"""Spares: stored recipes for a user's parts, in case the object being restored lacks them.

A spare is a pickle of the part, or for a `Configurable` only its class and its arguments.
"""

import functools
import graphlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from garage_lite.core import naming, pickling
from garage_lite.core.attributes import FRAMEWORK_PACKAGES, package_of
from garage_lite.core.backend import Tensor
from garage_lite.core.blueprint import Configurable
from garage_lite.core.errors import StateError
from garage_lite.core.modules import Place, loaded_inspectors
from garage_lite.core.object_graph import SCALARS, ObjectGraph
from garage_lite.core.placement import Placement
from garage_lite.core.state import Pickled, State

_VIEW = "view of "


class GraphPickler:
    """Pickles values, with a reference in place of each object that the graph has a path for.

    Attributes:
        frameworks: The packages of the framework objects that it has pickled.
    """

    def __init__(self, graph: ObjectGraph) -> None:
        self._graph = graph
        self._inspectors = loaded_inspectors()
        self.frameworks: set[str] = set()

    def dump(
        self, value: object, by_value: frozenset[str] = frozenset()
    ) -> tuple[Pickled, set[str]]:
        """The pickle, and the paths of the user's parts to which it refers.

        Args:
            by_value: The paths of the parts to put into the pickle, in place of a reference.
        """
        graph = self._graph
        needed: set[str | None] = set()
        kinds: set[type] = set()
        with_gradients: dict[int, tuple[Tensor, Tensor]] = {}  # A tensor's own pickle drops them.

        def refer(inner: object) -> str | None:
            if type(inner) in SCALARS:
                return None
            path = graph.path_of(inner)
            if path is not None and graph.home_of(path) not in by_value:
                needed.add(graph.home_of(path))
                return path
            kinds.add(type(inner))
            view = self._as_view(inner) if path is None else None
            if view and graph.home_of(view[0]) not in by_value:
                needed.add(graph.home_of(view[0]))
                return _VIEW + json.dumps(view)
            for inspector in self._inspectors:
                if (gradient := inspector.gradient(inner)) is not None:
                    with_gradients[id(inner)] = inner, gradient
            return None

        data = pickling.dump((value, _Gradients(with_gradients)), refer)
        packages = {package_of(base) for kind in kinds for base in kind.__mro__}
        self.frameworks |= packages & FRAMEWORK_PACKAGES
        return Pickled(data.tobytes()), {home for home in needed if home is not None}

    def _as_view(self, value: Tensor) -> tuple[str, list[object]] | None:
        """The variable's path and the layout, for a view of one such as `state_dict` gives."""
        for inspector in self._inspectors:
            if (place := inspector.place_in_memory(value)) and not value.requires_grad:
                for path, variable in self._variables_by_block.get(place.block, ()):
                    if layout := place.layout_within(variable):
                        return path, layout
        return None

    @functools.cached_property
    def _variables_by_block(self) -> dict[object, list[tuple[str, Place]]]:
        found: dict[object, list[tuple[str, Place]]] = {}
        for inspector in self._inspectors:
            for path, value in self._graph.objects.items():
                if place := inspector.place_in_memory(value):
                    found.setdefault(place.block, []).append((path, place))
        return found


def load(pickled: Pickled, resolve: Callable[[str], object]) -> Any:
    """The inverse of `GraphPickler.dump`. `resolve` gives the object at a path."""
    if not isinstance(pickled, Pickled):  # Arrays are read without `allow_pickle`: never run one.
        raise StateError(f"This state has a {type(pickled).__name__} in place of a pickle.")

    def resolve_or_view(reference: str) -> object:
        if not reference.startswith(_VIEW):
            return resolve(reference)
        path, layout = json.loads(reference.removeprefix(_VIEW))
        variable = resolve(path)
        inspector = next(each for each in loaded_inspectors() if each.place_in_memory(variable))
        return inspector.view(variable, layout)

    value, gradients = pickling.load(np.frombuffer(pickled.data, np.uint8), resolve_or_view)
    for variable, gradient in gradients:
        for inspector in loaded_inspectors():
            inspector.set_gradient(variable, gradient)
    return value


class _Gradients:
    """Pickles as a list of (variable, gradient), which is filled while the rest is pickled."""

    def __init__(self, found: dict[int, tuple[Tensor, Tensor]]) -> None:
        self._found = found

    def __reduce__(self) -> tuple[object, ...]:
        return list, (tuple(self._found.values()),)


def dump_spares(graph: ObjectGraph, pickler: GraphPickler) -> list[State]:
    """A spare for each of the user's parts. Parts that refer to each other share one spare."""
    groups = {frozenset([path]): None for path in graph.users_parts}
    spares: dict[frozenset[str], tuple[State, set[str]]] = {}
    while True:
        spares = {g: spares.get(g) or _dump_group(graph, pickler, g) for g in groups}
        group_of = {path: group for group in groups for path in group}
        needs = {group: {group_of[path] for path in spares[group][1]} for group in groups}
        try:
            graphlib.TopologicalSorter(needs).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            groups = dict.fromkeys(
                [*(g for g in groups if g not in cycle), frozenset().union(*cycle)]
            )
        else:
            return [spare for spare, _ in spares.values()]


def load_spare(
    spare: State, resolve: Callable[[str], object], placement: Placement
) -> list[object]:
    """Build the parts at the spare's `paths`. Their state has yet to be set."""
    if spare["pickle"] is None:
        raise StateError(
            f"The snapshot cannot build {' and '.join(spare['paths'])}: {spare['why_not']}. "
            "Build the algorithm as the run did, call runner.setup, and then runner.restore."
        )
    loaded = load(spare["pickle"], resolve)
    if isinstance(loaded, list):
        return loaded
    cls, arguments = loaded
    return [placement.build(placement.find_class(cls) if isinstance(cls, str) else cls, arguments)]


def _dump_group(
    graph: ObjectGraph, pickler: GraphPickler, group: frozenset[str]
) -> tuple[State, set[str]]:
    paths = sorted(group)
    parts = [graph.users_parts[path] for path in paths]
    value: object = parts
    if len(parts) == 1 and isinstance(parts[0], Configurable):
        part = parts[0]
        # Without its state, which may be a whole replay buffer.
        value = naming.public_name(type(part)) or type(part), part._portable_arguments()
    try:
        pickled, needed = pickler.dump(value, by_value=group)
    except StateError as error:
        return {"paths": paths, "pickle": None, "why_not": str(error)}, set()
    return {"paths": paths, "pickle": pickled}, needed
