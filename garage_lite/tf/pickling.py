"""Pickles the TensorFlow objects that users' own algorithms hold.

Stored snapshots call the two `rebuild` functions by their full names, so they must stay here.
"""

import sys
from typing import Any

import tensorflow as tf


def reduce_native(value: Any) -> Any:
    if isinstance(value, tf.types.experimental.PolymorphicFunction):
        options = {
            "autograph": value._autograph,
            "input_signature": value.input_signature,
            "jit_compile": value._jit_compile,
            "reduce_retracing": value._reduce_retracing,
        }
        return rebuild_function, (value.python_function, options)
    keras = sys.modules.get("keras")
    if keras is not None and isinstance(value, keras.Optimizer):
        # Keras itself would forget which variables it trains, and its moments with them.
        trained = [getattr(v, "_value", v) for v in value._trainable_variables]
        values = [variable.numpy() for variable in value.variables]
        return rebuild_keras_optimizer, (type(value), _config(value), trained, values)
    return NotImplemented


def rebuild_function(function: Any, options: dict[str, Any]) -> Any:
    return tf.function(function, **options)


def rebuild_keras_optimizer(cls: Any, config: Any, trained: list[Any], values: list[Any]) -> Any:
    optimizer = cls.from_config(config)
    if trained:
        optimizer.build(trained)
    for variable, value in zip(optimizer.variables, values, strict=True):
        variable.assign(value)
    return optimizer


def _config(optimizer: Any) -> dict[str, Any]:
    """With the schedule itself, since Keras can rebuild only those that are registered."""
    schedule = optimizer._learning_rate
    if not callable(schedule):
        return dict(optimizer.get_config())
    vars(optimizer)["_learning_rate"] = 0.0
    try:
        return {**optimizer.get_config(), "learning_rate": schedule}
    finally:
        vars(optimizer)["_learning_rate"] = schedule
