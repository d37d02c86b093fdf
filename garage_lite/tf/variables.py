"""Finds and substitutes the variables of `tf.Module`s and of the Keras layers inside them."""

import contextlib
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from garage_lite.tf import internals

BOOKKEEPING = internals.module_bookkeeping()
# The attribute that marks a frozen `tf.Variable`, whose own `trainable` cannot be set.
_FROZEN = "_is_frozen"


class Slot(NamedTuple):
    """A variable and its place: `holder[key]`, or for Keras the wrapper that holds it."""

    name: str
    variable: tf.Variable
    is_weight: bool  # Whether it can be trained, frozen or not.
    trainable: bool
    holder: Any
    key: Any


def is_keras_layer(value: Any) -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(value, keras.Layer)


def is_frozen(variable: tf.Variable) -> bool:
    """Whether `set_frozen` has frozen it. A Keras variable has its own flag instead."""
    return bool(vars(variable).get(_FROZEN, False))


def set_frozen(variable: tf.Variable, frozen: bool) -> None:
    vars(variable)[_FROZEN] = bool(frozen)


def find_slots(module: Any) -> list[Slot]:
    """Every place that holds a variable. A shared variable has several, under one name."""
    names: dict[int, str] = {}
    return [
        slot._replace(name=names.setdefault(id(slot.variable), slot.name))
        for prefix, node in _nodes(module, "", set())
        for slot in _own_slots(node, prefix)
    ]


def find_layers(module: Any) -> list[Any]:
    """Every Keras layer in a module, however deep, each once."""
    outermost = [node for _, node in _nodes(module, "", set()) if is_keras_layer(node)]
    return list({id(each): each for layer in outermost for each in _within(layer)}.values())


def find_modules(module: Any) -> list[Any]:
    """Every `tf.Module` and Keras layer in a module, itself included."""
    plain = [node for _, node in _nodes(module, "", set()) if isinstance(node, tf.Module)]
    return [*plain, *find_layers(module)]


def set_trainable(module: Any, trainable: bool, names: Collection[str] | None) -> None:
    """Without names it sets `trainable` of Keras layers, which batch norm's statistics follow."""
    for layer in find_layers(module) if names is None else ():
        layer.trainable = trainable
    slots = find_slots(module)
    if trainable:  # A frozen layer overrules its variables, so they take its flag over.
        for _, layer in _nodes(module, "", set()):
            if is_keras_layer(layer) and not layer.trainable:
                own = {id(variable) for variable in layer.variables}
                for slot in (slot for slot in slots if id(slot.holder) in own):
                    slot.holder.trainable = False
                    layer._trainable |= names is not None and slot.name in names
    for slot in slots:
        if slot.is_weight and (names is None or slot.name in names):
            if slot.key is None:
                slot.holder.trainable = trainable
            else:
                set_frozen(slot.variable, not trainable)


def flag_reader(module: Any) -> Callable[[], object]:
    """A fast function whose result changes when a part is frozen, thawed or changes mode."""
    slots = [slot for slot in find_slots(module) if slot.is_weight]
    in_keras = [*find_layers(module), *(slot.holder for slot in slots if slot.key is None)]
    plain = [(vars(slot.variable), _FROZEN) for slot in slots if slot.key is not None]
    nodes = [node for _, node in _nodes(module, "", set()) if isinstance(node, tf.Module)]
    plain += [(vars(node), "training") for node in nodes]
    # Identity, since a module's `training` may be a variable, which a graph reads by itself.
    return lambda: (
        [each._trainable for each in in_keras],
        [attributes.get(name, name != _FROZEN) is True for attributes, name in plain],
    )


def _within(layer: Any) -> list[Any]:
    return [layer, *(each for child in layer._layers for each in _within(child))]


def _nodes(node: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """A module and the modules, containers and outermost Keras layers in it, with their paths."""
    if id(node) in seen:
        return
    seen.add(id(node))
    yield prefix, node
    for key, value in () if is_keras_layer(node) else _items(_holder(node)):
        is_branch = isinstance(value, tf.Module | dict | list | tuple) or is_keras_layer(value)
        if is_branch and key not in BOOKKEEPING:
            yield from _nodes(value, f"{prefix}{key}.", seen)


def _holder(node: Any) -> Any:
    return vars(node) if isinstance(node, tf.Module) else node


def _items(holder: Any) -> list[tuple[Any, Any]]:
    return list(holder.items() if isinstance(holder, dict) else enumerate(holder))


def _own_slots(node: Any, prefix: str) -> Iterator[Slot]:
    if is_keras_layer(node):
        trained = {id(variable) for variable in node.trainable_variables}
        # Keras keeps a frozen weight in this list, and a running statistic out of it.
        weights = trained | {id(v) for each in _within(node) for v in each._trainable_variables}
        # By position, since Keras numbers its names by how many layers the process has made.
        for i, each in enumerate(node.variables):
            flags = id(each) in weights, id(each) in trained
            yield Slot(f"{prefix}{i}", each.value, *flags, each, None)
        return
    holder = _holder(node)
    for key, value in _items(holder):
        if isinstance(value, tf.Variable):
            is_thawed = value.trainable and not is_frozen(value)
            yield Slot(f"{prefix}{key}", value, value.trainable, is_thawed, holder, key)


@contextlib.contextmanager
def substituted(module: Any, values: Mapping[str, tf.Tensor]) -> Iterator[None]:
    """In this scope the module reads the given tensors in place of the named variables."""
    slots = [slot for slot in find_slots(module) if slot.name in values]
    in_keras = [(slot.holder, values[slot.name]) for slot in slots if slot.key is None]
    with contextlib.ExitStack() as stack:
        if in_keras:
            stack.enter_context(sys.modules["keras"].StatelessScope(in_keras))
        for slot in slots:
            if slot.key is not None:
                slot.holder[slot.key] = values[slot.name]
                stack.callback(slot.holder.__setitem__, slot.key, slot.variable)
        yield
