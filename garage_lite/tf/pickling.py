"""Pickles the TensorFlow objects that users' own algorithms hold.

Stored snapshots call the two `rebuild` functions by their full names, so they must stay here.
"""

import sys
from typing import Any

import tensorflow as tf


def reduce_native(value: Any) -> Any:
    if isinstance(value, tf.types.experimental.PolymorphicFunction):
        options = {"jit_compile": value._jit_compile, "input_signature": value.input_signature}
        return rebuild_function, (value.python_function, options)
    keras = sys.modules.get("keras")
    if keras is not None and isinstance(value, keras.Optimizer):
        # Keras itself would forget which variables it trains, and its moments with them.
        trained = [getattr(v, "_value", v) for v in value._trainable_variables]
        values = [variable.numpy() for variable in value.variables]
        return rebuild_keras_optimizer, (type(value), value.get_config(), trained, values)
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
