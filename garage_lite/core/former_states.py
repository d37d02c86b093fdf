"""Reads the state of a plain object as version 1 of the file formats stored it."""

import collections
from collections.abc import Iterator, Mapping

from garage_lite.core import pickling
from garage_lite.core.attributes import attributes_of
from garage_lite.core.backend import Backend
from garage_lite.core.errors import StateError, warn_caller
from garage_lite.core.modules import backend_of, set_part_state
from garage_lite.core.object_graph import CODE
from garage_lite.core.state import State, is_stateful, restore


def parts_in_blueprint(blueprint: State) -> dict[str, object]:
    """The parts of a plain object, by name, from the blueprint in a snapshot of version 1."""
    return {**blueprint["parts"], **attributes_of(blueprint.get("other_parts"))}


def set_plain_state(
    target: object, state: State, shared: Mapping[str, object], found: dict[str, object] | None
) -> None:
    """Restore an object that has no `set_state` from a state of version 1.

    Args:
        shared: Objects that the attributes may refer to but do not own, such as the runner.
        found: The `parts_in_blueprint`, if the target has no attributes yet.
    """
    kind = type(target).__name__
    found = found or dict(_find_parts(target, shared))
    if missing := state["parts"].keys() - found.keys():
        raise StateError(f"The stored {kind} had {sorted(missing)}, which this one lacks.")
    parts = {name: found[name] for name in state["parts"]}
    backends = {name: backend for name, part in parts.items() if (backend := backend_of(part))}
    if state["tied_to"] not in (None, sorted({backend.name for backend in backends.values()})):
        raise StateError(
            f"The stored {kind} holds objects of its framework, such as an optimizer, so it "
            f"cannot change back end. Continue it on {' and '.join(state['tied_to'])}."
        )
    references = {"": target, **{f"shared:{name}": value for name, value in shared.items()}}
    variables = {}
    for name, part in parts.items():
        set_part_state(part, state["parts"][name])
        if not is_stateful(part):
            vars(part).update(restore(vars(part), state["parts"][name]["attributes"]))
        if name in backends:
            variables.update({f"{name}:{k}": v for k, v in backends[name].variables(part).items()})
        if isinstance(backend := getattr(part, "backend", None), Backend):
            references[f"backend:{name}"] = backend
    if state["n_variables"] != len(set(map(id, variables.values()))):
        raise StateError(
            f"The networks of this {kind} do not share weights as the stored ones did. Build "
            "them as the run did, call runner.setup, and then runner.restore."
        )
    references.update({**parts, **variables})
    for name, value in pickling.load(state["rest"], references.__getitem__).items():
        object.__setattr__(target, name, value)
    if lost := [name for name in state["left_out"] if not hasattr(target, name)]:
        warn_caller(
            f"This {kind} lacks {lost}, which could not be stored. If it needs them, set them "
            "before resuming, or build it anew and call runner.setup before runner.restore."
        )


def _find_parts(target: object, shared: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The target's stateful objects and modules, under the paths that version 1 gave them."""
    seen = {id(value): value for value in (target, *shared.values())}
    queue = collections.deque(attributes_of(target).items())
    while queue:
        path, value = queue.popleft()
        if id(value) in seen or isinstance(value, CODE | int | float | str):
            continue
        seen[id(value)] = value
        if is_stateful(value) or backend_of(value):
            yield path, value
        elif isinstance(value, list | tuple | collections.deque):
            queue.extend((f"{path}.{position}", item) for position, item in enumerate(value))
        else:
            held = value if isinstance(value, dict) else attributes_of(value)
            for position, (key, item) in enumerate(held.items()):
                queue.append((f"{path}.{key if isinstance(key, str) else position}", item))
