"""Finds and substitutes the variables of `tf.Module`s and of the Keras layers inside them."""

import contextlib
import sys
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from garage_lite.core.protocols import NativeModule
from garage_lite.core.tree import Tree
from garage_lite.core.watching import Reader
from garage_lite.tf import internals

#: The attributes of a `tf.Module` that only repeat its variables and children.
BOOKKEEPING = internals.module_bookkeeping()
# The attribute that marks a frozen `tf.Variable`, whose own `trainable` cannot be set.
_FROZEN = "_is_frozen"


class Slot(NamedTuple):
    """A variable and the place that holds it.

    Attributes:
        is_weight: Whether it can be trained, frozen or not.
        trainable: Whether it is a weight that is not frozen.
        holder: The dict or sequence in which it is `holder[key]`. In a Keras layer, the
            `keras.Variable` that wraps it.
        key: None in a Keras layer.
    """

    name: str
    variable: tf.Variable
    is_weight: bool
    trainable: bool
    holder: Any
    key: Hashable


def is_keras_layer(value: object) -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(value, keras.Layer)


def is_frozen(variable: tf.Variable) -> bool:
    """Whether `set_frozen` has frozen it. A Keras variable has its own flag instead."""
    return bool(vars(variable).get(_FROZEN, False))


def set_frozen(variable: tf.Variable, frozen: bool) -> None:
    vars(variable)[_FROZEN] = bool(frozen)


def find_slots(module: NativeModule) -> list[Slot]:
    """Every place that holds a variable. A shared variable has several, under one name."""
    names: dict[int, str] = {}
    return [
        slot._replace(name=names.setdefault(id(slot.variable), slot.name))
        for prefix, node in _nodes(module, "", set())
        for slot in _own_slots(node, prefix)
    ]


def find_layers(module: NativeModule) -> list[NativeModule]:
    """Every Keras layer in a module, however deep, each once."""
    outermost = [node for _, node in _nodes(module, "", set()) if is_keras_layer(node)]
    return list(
        {id(each): each for layer in outermost for each in _layer_and_sublayers(layer)}.values()
    )


def find_modules(module: NativeModule) -> list[NativeModule]:
    """Every `tf.Module` and Keras layer in a module, itself included."""
    plain = [node for _, node in _nodes(module, "", set()) if isinstance(node, tf.Module)]
    return [*plain, *find_layers(module)]


def set_trainable(module: NativeModule, trainable: bool, names: Collection[str] | None) -> None:
    """Freeze or unfreeze the named weights, or all of them if `names` is None.

    Without names it also sets `trainable` of the Keras layers, which freezes batch norm's
    statistics too.
    """
    if names is None:
        for layer in find_layers(module):
            layer.trainable = trainable
    slots = find_slots(module)
    if trainable:
        # A frozen layer overrules its variables' flags. To unfreeze only some of them, freeze each
        # variable by itself, and unfreeze the layer.
        for _, layer in _nodes(module, "", set()):
            if is_keras_layer(layer) and not layer.trainable:
                own = {id(variable) for variable in layer.variables}
                for slot in (slot for slot in slots if id(slot.holder) in own):
                    slot.holder.trainable = False
                    if names is not None and slot.name in names:
                        layer._trainable = True
    for slot in slots:
        if slot.is_weight and (names is None or slot.name in names):
            if slot.key is None:
                slot.holder.trainable = trainable
            else:
                set_frozen(slot.variable, not trainable)


def flag_reader(module: NativeModule) -> Reader:
    """A fast function whose result changes when a part is frozen, unfrozen or changes mode."""
    slots = [slot for slot in find_slots(module) if slot.is_weight]
    in_keras = [*find_layers(module), *(slot.holder for slot in slots if slot.key is None)]
    plain = [(vars(slot.variable), _FROZEN) for slot in slots if slot.key is not None]
    nodes = [node for _, node in _nodes(module, "", set()) if isinstance(node, tf.Module)]
    plain += [(vars(node), "training") for node in nodes]
    # Compare with `is`, since `training` may be a variable, which a graph reads by itself. A flag
    # that is missing means training and not frozen.
    return lambda: (
        [each._trainable for each in in_keras],
        [attributes.get(name, name != _FROZEN) is True for attributes, name in plain],
    )


def _layer_and_sublayers(layer: NativeModule) -> list[NativeModule]:
    return [layer, *(each for child in layer._layers for each in _layer_and_sublayers(child))]


def _nodes(node: object, prefix: str, seen: set[int]) -> Iterator[tuple[str, NativeModule | Tree]]:
    """A module and the modules, containers and outermost Keras layers in it, with their paths."""
    if id(node) in seen:
        return
    seen.add(id(node))
    yield prefix, node
    if is_keras_layer(node):
        return
    for key, value in _items(_holder(node)):
        is_branch = isinstance(value, tf.Module | dict | list | tuple) or is_keras_layer(value)
        if is_branch and key not in BOOKKEEPING:
            yield from _nodes(value, f"{prefix}{key}.", seen)


def _holder(node: object) -> Tree:
    return vars(node) if isinstance(node, tf.Module) else node


def _items(holder: Tree) -> list[tuple[Hashable, object]]:
    return list(holder.items() if isinstance(holder, dict) else enumerate(holder))


def _own_slots(node: NativeModule | Tree, prefix: str) -> Iterator[Slot]:
    if is_keras_layer(node):
        trained = {id(variable) for variable in node.trainable_variables}
        # Keras keeps a frozen weight in this list, and a running statistic out of it.
        weights = trained | {
            id(v) for each in _layer_and_sublayers(node) for v in each._trainable_variables
        }
        # Name them by position, since Keras's names depend on how many layers the process has made.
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
def substituted(module: NativeModule, values: Mapping[str, tf.Tensor]) -> Iterator[None]:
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
