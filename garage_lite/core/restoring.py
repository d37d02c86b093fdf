"""Puts stored attributes back on an object, without undoing what its user has changed since."""

import contextlib
import contextvars
import types
from collections.abc import Iterator
from typing import NamedTuple

from garage_lite.core import devices, spares
from garage_lite.core.adjustable import Adjustable, setting_types
from garage_lite.core.attributes import constructor_names
from garage_lite.core.edit_detection import (
    describe_setting,
    is_table_of_constants,
    optimizer_settings,
)
from garage_lite.core.errors import ConfigError, StateError, warn_caller
from garage_lite.core.modules import (
    backend_of,
    inspector_of,
    is_built,
    loaded_inspectors,
    set_part_state,
    why_weights_do_not_fit,
)
from garage_lite.core.object_graph import SCALARS, ObjectGraph
from garage_lite.core.optimizer import Optimizer
from garage_lite.core.placement import Placement
from garage_lite.core.state import State, named_fields

#: The values of attributes, by their owner's path and their own name.
_Attributes = dict[tuple[str, str], object]
_FRAMEWORKS_BY_BACKEND = {"torch": {"torch"}, "tf": {"tensorflow", "keras"}}


class Occasion(NamedTuple):
    """How the object that is being restored was made.

    Attributes:
        is_set_up: The user built it. Its parts are then kept, and so are the settings that the user
            edited.
        is_rebuilt: It was built from the arguments in the snapshot.
        placement: The back end and the device for parts that must be made again.
    """

    is_set_up: bool = False
    is_rebuilt: bool = False
    placement: Placement = Placement()


_occasion = contextvars.ContextVar("occasion", default=Occasion())  # noqa: B039


@contextlib.contextmanager
def restoring(occasion: Occasion) -> Iterator[None]:
    """A scope that tells each `Restoration` in it how its object was made."""
    token = _occasion.set(occasion)
    try:
        yield
    finally:
        _occasion.reset(token)


class Restoration:
    """One restore of an object's unnamed state: the attributes and parts that a user added.

    It compares how the object is set up now with how the stored run was set up at its start. A
    difference is the user's edit to the script, and is kept. Everything else is taken from the
    snapshot.

    Args:
        graph: The graph of the object as it is now.
        state: What `whole_state` stored under `UNNAMED`.
        own_start: The `describe_setting` text of each attribute, as the object was set up now.
    """

    def __init__(self, graph: ObjectGraph, state: State, own_start: State) -> None:
        self._graph = graph
        self._state = state
        self._own_start = own_start
        self._stored_start: State = state.get("start", {})
        self._occasion = _occasion.get()
        self._kind = type(graph.objects[""]).__name__
        self._objects = dict(graph.objects)
        #: The existing parts that may take the stored states, and the parts that were chosen.
        self._candidates = dict(graph.users_parts)
        self._parts: dict[str, object] = {}
        self._arguments = self._assigned_arguments()
        self._being_built: set[str] = set()
        self._spares = {path: spare for spare in state["spares"] for path in spare["paths"]}

    def run(self) -> None:
        self._check_backend()
        with self._change_of_device().moving():
            self._restore()

    def _change_of_device(self) -> Placement:
        """The stored tensors go to the device that was asked for, or else to the networks'."""
        asked = self._occasion.placement
        stored = self._state.get("device") or asked.stored_device or "cpu"
        device = asked.device or devices.device_of(self._graph.networks()) or stored
        return Placement() if devices.is_same(device, stored) else Placement(None, device, stored)

    def _restore(self) -> None:
        state = self._state
        for path in state["kinds"]:
            self._provide_part(path)
        rest = {} if state["rest"] is None else spares.load(state["rest"], self._resolve)
        values = {(p, k): v for p, own in state["values"].items() for k, v in own.items()}
        attributes = {**rest, **values}
        # An optimizer's kind comes before its moments, which assigning it would drop.
        for path, name in list(attributes):
            if name == "kind" and isinstance(self._objects.get(path), Optimizer):
                self._set_attribute(path, name, attributes.pop((path, name)))
        for path, part_state in state["parts"].items():
            set_part_state(self._parts[path], part_state)
        self._set_attributes(attributes)
        self._set_flags_and_gradients()
        lost = [
            name for path, name in state["left_out"] if not hasattr(self._objects.get(path), name)
        ]
        if lost:
            warn_caller(
                f"This {self._kind} lacks {lost}, which could not be stored. If it needs them, set "
                "them before resuming, or build it anew and call runner.setup before "
                "runner.restore."
            )

    def start(self) -> State:
        """The descriptions of the set-up, which the next snapshot stores as the run's start."""
        if not self._occasion.is_set_up:
            return self._stored_start
        return {**self._stored_start, **self._own_start}

    def first_parts(self) -> dict[str, object]:
        """The restored parts that the run had from its start, without those added later."""
        new = set(self._state.get("new_parts", ()))
        return {path: part for path, part in self._parts.items() if path not in new}

    def _assigned_arguments(self) -> dict[str, object]:
        """The user's parts that the snapshot has already built, as arguments of the object."""
        root = self._graph.objects[""]
        if not (self._occasion.is_rebuilt and isinstance(root, Adjustable)):
            return {}
        if "_constructor_call" in vars(root):  # Its arguments do not follow assignments.
            return {}
        kinds = self._state["kinds"]
        given = root.arguments().items()
        return {name: part for name, part in given if kinds.get(name) == describe_setting(part)}

    def _check_backend(self) -> None:
        wanted = self._occasion.placement.backend
        stored = set(self._state["frameworks"])
        if wanted and stored and not stored & _FRAMEWORKS_BY_BACKEND.get(wanted, set()):
            raise StateError(
                f"The stored {self._kind} holds objects of {' and '.join(sorted(stored))}, such as "
                "an optimizer, so it cannot change back end. Leave backend out."
            )

    def _resolve(self, path: str) -> object:
        """The object to which a pickle refers by this path. Its part is built first if need be."""
        if path.startswith("shared:"):
            return self._objects.get(path)
        for holder in _prefixes(path):
            if holder in self._spares and holder not in self._being_built:
                self._provide_part(holder)
        if path not in self._objects:
            raise StateError(
                f"The stored {self._kind} had {path!r}, which this one lacks. Build it as the run "
                "did."
            )
        return self._objects[path]

    def _provide_part(self, path: str) -> None:
        """Choose the part for a stored path: an existing one if it fits, or else a new one."""
        if path in self._parts:
            return
        if path in self._arguments:
            self._adopt(path, self._arguments[path])
            return
        if self._can_stay(path):
            self._parts[path] = self._objects[path] = self._candidates[path]
            return
        spare = self._spares[path]
        self._being_built.update(spare["paths"])
        made = spares.load_spare(spare, self._resolve, self._occasion.placement)
        self._being_built.difference_update(spare["paths"])
        for own_path, part in zip(spare["paths"], made, strict=True):
            self._adopt(own_path, part)

    def _adopt(self, path: str, part: object) -> None:
        """Use a newly built part, and all that it holds, in place of the object's own."""
        self._parts[path] = self._objects[path] = part
        for inner, held in ObjectGraph(part).objects.items():
            full_path = path + inner if inner.startswith(("/", ":")) else f"{path}.{inner}"
            if inner and full_path not in self._parts:
                self._objects[full_path] = self._candidates[full_path] = held

    def _can_stay(self, path: str) -> bool:
        """Whether the existing part at this path can take the stored state.

        Raises:
            StateError: If it does not fit, and the user built it on purpose.
        """
        part = self._candidates.get(path)
        stored = self._state["parts"].get(path)
        is_from_spare = part is not self._graph.users_parts.get(path)
        if part is None or is_from_spare:
            return part is not None
        was_lazy = path in self._state["parts"] and stored is None
        if path in self._state.get("new_parts", ()) or was_lazy or not is_built(part, stored):
            return False
        kind, stored_kind = describe_setting(part), self._state["kinds"][path]
        problem = why_weights_do_not_fit(part, stored)
        if kind.partition("(")[0] != stored_kind.partition("(")[0]:
            problem = f"it was a {stored_kind.partition('(')[0]}"
        if problem is None:
            if self._occasion.is_set_up or kind == stored_kind:
                return True
            if path in self._state["values"] or not self._occasion.is_rebuilt:
                return False  # Its settings were assigned, or the state is another object's.
            problem = f"it was a {stored_kind}"
        if self._occasion.is_set_up:
            raise StateError(
                f"The stored {self._kind}'s {path} is not like this one's: {problem}. Build it as "
                "the run did, or restore without setup."
            )
        warn_caller(
            f"{self._kind} now builds its {path} differently ({problem}), so the run goes on with "
            "the stored one. For other settings, call runner.setup before runner.restore; for "
            "other shapes, start a new run with init_from."
        )
        return False

    def _is_edited(self, path: str, name: str) -> bool:
        """Whether the script now sets this attribute up differently than the stored run did."""
        own, stored = (start.get(path, {}) for start in (self._own_start, self._stored_start))
        return name in own and name in stored and own[name] != stored[name]

    def _set_attributes(self, attributes: _Attributes) -> None:
        settings: _Attributes = {}
        others: _Attributes = {}
        for (path, name), value in attributes.items():
            cls = type(self._objects.get(path))
            is_setting = name in setting_types(cls) and name not in named_fields(cls)
            is_own_setting = is_setting and not path and issubclass(cls, Adjustable)
            (settings if is_own_setting else others)[path, name] = value
        if settings:
            # First, since assigning a network makes the optimizers and target networks anew.
            self._set_in_any_order(settings)
            self._objects.update(ObjectGraph(self._objects[""]).library_objects())
        self._set_in_any_order(others)

    def _set_in_any_order(self, attributes: _Attributes) -> None:
        """Set attributes, and retry refused ones: a setting may be valid only after another."""
        while attributes:
            refused = {}
            errors = []
            for (path, name), value in attributes.items():
                try:
                    self._set_attribute(path, name, value)
                except ConfigError as error:
                    refused[path, name] = value
                    errors.append(error)
            if len(refused) == len(attributes):
                raise StateError(
                    f"A setting that was assigned during the stored run is refused now: {errors[0]}"
                )
            attributes = refused

    def _set_attribute(self, path: str, name: str, value: object) -> None:
        """Set one stored attribute, unless the user's edit to it takes precedence."""
        if (owner := self._objects.get(path)) is None:  # A layer that the network has lost.
            return
        if self._is_edited(path, name):
            is_argument = name in constructor_names(type(owner))
            is_as_at_start = describe_setting(value) == self._stored_start[path][name]
            if optimizer_settings(value):  # Its moments come only together with its settings.
                warn_caller(
                    f"{type(owner).__name__}.{name} is now built with other settings, but the run "
                    "goes on with its own optimizer. To change that, do so after runner.restore."
                )
            elif is_argument and self._occasion.is_set_up:
                return
            if is_as_at_start and isinstance(value, types.FunctionType):
                return
            is_plain = type(value) in SCALARS or is_table_of_constants(value)
            if is_as_at_start and is_plain and not is_argument:
                warn_caller(
                    f"{type(owner).__name__}.{name} is now built as {self._own_start[path][name]}, "
                    f"but the run goes on with its own {value!r}. To change it, assign it after "
                    "runner.restore."
                )
        value = devices.moved_setting(name, value)
        if isinstance(owner, Adjustable):
            owner._set_restored(name, value)
        else:
            object.__setattr__(owner, name, value)

    def _set_flags_and_gradients(self) -> None:
        # Keyed by id, since a shared layer may have several paths here but only one in the state.
        stored = self._state["switched_off"].items()
        switched_off = {id(self._objects.get(path)): names for path, names in stored}
        left_alone = {
            id(value)
            for path, value in self._objects.items()
            if "(" in path  # Its own `Delegate` restores it.
            or (self._occasion.is_set_up and self._is_edited(path, ":switched_off"))
        }
        for value in self._objects.values():
            if id(value) not in left_alone and (backend := backend_of(value)):
                inspector_of(backend).switch_off(value, switched_off.get(id(value), ()))
        for path, gradient in self._state["gradients"].items():
            for inspector in loaded_inspectors():
                inspector.set_gradient(self._resolve(path), gradient)


def _prefixes(path: str) -> Iterator[str]:
    """The path's ancestors and then itself: "a.b/c" gives "a", "a.b" and "a.b/c"."""
    yield from (path[:end] for end, letter in enumerate(path) if letter in "./:(")
    yield path
