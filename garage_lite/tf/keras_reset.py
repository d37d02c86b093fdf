"""Draws new initial weights for a Keras layer, whose variables do not keep their initialisers."""

import collections
import re
import sys
from typing import TYPE_CHECKING

import tensorflow as tf

if TYPE_CHECKING:
    import keras


def sublayers(layer: "keras.Layer") -> list["keras.Layer"]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def reset_keras_layer(layer: "keras.Layer") -> list[tf.Variable]:
    """Copy the weights of a newly built layer like it, and return its running statistics.

    A layer with nothing to train, such as `Normalization`, stays as it is.
    """
    weights = _own_weights(layer)
    if not any(weight.trainable for weight in weights):
        return []
    try:
        fresh = type(layer).from_config(_live_config(layer))
        fresh.build_from_config(layer.get_build_config() or {})
        by_name = collections.defaultdict[str, list["keras.Variable"]](list)
        for weight in _own_weights(fresh):
            by_name[_stem(weight)].append(weight)
        pairs = [(weight, by_name[_stem(weight)].pop(0)) for weight in weights]
    except Exception:  # A user's layer may raise anything. The caller names what was not drawn.
        return []
    for weight, first in pairs:
        weight.assign(first.value)
    return [weight.value for weight, first in pairs if not first.trainable]


def _live_config(layer: "keras.Layer") -> dict[str, object]:
    """The layer's config with its functions as objects, as Keras finds only registered names."""
    config, initializer_class = layer.get_config(), sys.modules["keras"].Initializer
    for name, value in vars(layer).items():
        if name in config and isinstance(value, initializer_class):
            # A new initialiser draws a new seed, unless the user gave it one.
            config[name] = type(value).from_config(value.get_config())
        elif name in config and callable(value) and value not in sublayers(layer):
            config[name] = value
    return dict(config)


def _own_weights(layer: "keras.Layer") -> list["keras.Variable"]:
    inner = {id(weight) for sublayer in sublayers(layer) for weight in sublayer.weights}
    return [weight for weight in layer.weights if id(weight) not in inner]


def _stem(weight: "keras.Variable") -> str:
    """The weight's name without the number that Keras gives to unnamed weights."""
    return re.sub(r"^variable_\d+$", "variable", weight.name)
