"""Pickles the TensorFlow objects that users' own networks and algorithms hold.

Stored snapshots call the two `rebuild` functions by their full names, so they must stay here.
"""

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from garage_lite.core import pickling
from garage_lite.tf import internals

if TYPE_CHECKING:
    import keras

#: What `fit` and `predict` leave on a Keras model, and make again when it is None.
_KERAS_CACHES = ("train_function", "test_function", "predict_function", "history")


def reduce_native(value: object) -> object:
    """A `__reduce__` result for a `tf.function` or a Keras object, or else `NotImplemented`."""
    if isinstance(value, tf.types.experimental.PolymorphicFunction):
        return rebuild_function, (value.python_function, internals.function_options(value))
    keras = sys.modules.get("keras")
    if keras is not None and isinstance(value, keras.Optimizer):
        # Keras itself would forget which variables it trains, and its moments with them.
        trained = [getattr(v, "_value", v) for v in value._trainable_variables]
        values = [variable.numpy() for variable in value.variables]
        return rebuild_keras_optimizer, (type(value), optimizer_config(value), trained, values)
    if keras is not None and isinstance(value, keras.Layer | keras.Metric | keras.Loss):
        # Pickle the attributes in the caller's pickle, so that shared layers stay shared.
        attributes = {k: None if k in _KERAS_CACHES else v for k, v in vars(value).items()}
        attributes.pop("__reduce_ex__", None)
        return object.__new__, (type(value),), attributes
    if type(value).__module__.startswith("keras."):
        for plain in (list, dict, set):  # Keras's tracked containers cannot be unpickled.
            if isinstance(value, plain):
                return plain, (plain(value),)
    return NotImplemented


def pickle_by_attributes(layer: "keras.Layer") -> None:
    """Make a Keras layer pickle and copy as a plain object.

    Keras's own way needs a `get_config` and a registration for each of a user's classes and
    functions, and without them may fail only when a stored run is loaded.
    """
    vars(layer)["__reduce_ex__"] = functools.partial(_reduce_by_attributes, layer)


def rebuild_function(
    function: Callable[..., object], options: dict[str, object]
) -> tf.types.experimental.PolymorphicFunction:
    return tf.function(function, **options)


def rebuild_keras_optimizer(
    cls: "type[keras.Optimizer]",
    config: dict[str, object],
    trained: list[tf.Variable],
    values: list[np.ndarray],
) -> "keras.Optimizer":
    optimizer = cls.from_config(config)
    if trained:
        optimizer.build(trained)
    for variable, value in zip(optimizer.variables, values, strict=True):
        variable.assign(value)
    return optimizer


def optimizer_config(optimizer: "keras.Optimizer") -> dict[str, object]:
    """The optimizer's config, with the schedule itself: Keras rebuilds only registered ones."""
    schedule = optimizer._learning_rate
    if not callable(schedule):
        return dict(optimizer.get_config())
    vars(optimizer)["_learning_rate"] = 0.0
    try:
        return {**optimizer.get_config(), "learning_rate": schedule}
    finally:
        vars(optimizer)["_learning_rate"] = schedule


def _reduce_by_attributes(layer: "keras.Layer", protocol: int) -> tuple[object, ...]:
    return pickling.loads, (pickling.dumps(layer),)
