"""Finds and substitutes the variables of `tf.Module`s and of the Keras layers inside them."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

_BOOKKEEPING = tf.Module._TF_MODULE_IGNORED_PROPERTIES


class Slot(NamedTuple):
    """A variable and its place: `holder[key]`, or for Keras the wrapper that holds it."""

    name: str
    variable: tf.Variable
    trainable: bool
    holder: Any
    key: Any


def is_keras_layer(value: Any) -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(value, keras.Layer)


def find_slots(module: Any) -> list[Slot]:
    """Every place that holds a variable. A shared variable has several, under one name."""
    names: dict[int, str] = {}
    return [
        slot._replace(name=names.setdefault(id(slot.variable), slot.name))
        for slot in _walk(module, "", set())
    ]


def _walk(node: Any, prefix: str, seen: set[int]) -> Iterator[Slot]:
    if id(node) in seen:
        return
    seen.add(id(node))
    if is_keras_layer(node):
        # By position, since Keras numbers its names by how many layers the process has made.
        trained = {id(variable) for variable in node.trainable_variables}
        for i, variable in enumerate(node.variables):
            yield Slot(f"{prefix}{i}", variable.value, id(variable) in trained, variable, None)
        return
    holder = vars(node) if isinstance(node, tf.Module) else node
    items = list(holder.items() if isinstance(holder, dict) else enumerate(holder))
    for key, value in items:
        if isinstance(value, tf.Variable):
            yield Slot(f"{prefix}{key}", value, value.trainable, holder, key)
    for key, value in items:
        is_branch = isinstance(value, tf.Module | dict | list | tuple) or is_keras_layer(value)
        if is_branch and key not in _BOOKKEEPING:
            yield from _walk(value, f"{prefix}{key}.", seen)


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
