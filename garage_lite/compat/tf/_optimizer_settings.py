"""Turns a TensorFlow optimizer's class and arguments into the settings of the core's optimizer."""

import functools
import inspect
from collections.abc import Callable

import tensorflow as tf

from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import OptimizerSettings

_v1 = tf.compat.v1.train
#: For each class of TF 1: the core's kind of optimizer, and the core's names for its arguments.
_BUILT_IN_KINDS: dict[object, tuple[str, dict[str, str]]] = {
    _v1.AdamOptimizer: ("adam", {"beta1": "beta1", "beta2": "beta2", "epsilon": "epsilon"}),
    _v1.GradientDescentOptimizer: ("sgd", {}),
    _v1.RMSPropOptimizer: ("rmsprop", {"decay": "beta2", "epsilon": "epsilon"}),
}
_WITHOUT_EFFECT = ("name", "use_locking")
_USE_KERAS = "Pass a class from tf.keras.optimizers instead, with its own arguments."


def optimizer_settings(
    optimizer_class: Callable[..., object], /, **keywords: object
) -> OptimizerSettings:
    """Keywords for `Backend.optimizer`. A class of Keras's is run as it is."""
    arguments = inspect.signature(optimizer_class).bind(**keywords)
    arguments.apply_defaults()
    chosen = arguments.arguments
    if optimizer_class in _BUILT_IN_KINDS:
        kind, names = _BUILT_IN_KINDS[optimizer_class]
        names = {"learning_rate": "lr", **names}
        for name in keywords.keys() - {*names, *_WITHOUT_EFFECT}:
            if keywords[name] != arguments.signature.parameters[name].default:
                refuse(optimizer_class.__name__, name, keywords[name], _USE_KERAS)
        return {"kind": kind, **{ours: chosen[name] for name, ours in names.items()}}
    if isinstance(optimizer_class, type) and issubclass(optimizer_class, _v1.Optimizer):
        advice = f"Of TF 1's optimizers, only Adam, RMSProp and GradientDescent work. {_USE_KERAS}"
        refuse("garage_lite", "optimizer", optimizer_class.__name__, advice)
    if isinstance(chosen.get("learning_rate"), int | float):
        keywords.pop("learning_rate", None)  # Left unbound, so that it follows the core's setting.
        maker = functools.partial(optimizer_class, **keywords)
        return {"kind": maker, "lr": chosen["learning_rate"]}
    return {"kind": functools.partial(optimizer_class, **keywords)}
