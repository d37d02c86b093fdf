"""Seeds, saves and restores the global generators of TensorFlow and Keras.

Each is a variable that its framework makes at first use, and making a variable starts TensorFlow,
whose threads are then fixed. So `prepare` makes them, once something else has started it.
"""

import random
import sys
import warnings
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import stateful_random_ops

from garage_lite.core import State

_KERAS_KEY = "global_seed_generator"
#: Their state is inside the kernel, where nothing can read it.
_UNSAVED_OPERATIONS = {
    "Multinomial",
    "ParameterizedTruncatedNormal",
    "RandomGamma",
    "RandomPoisson",
    "RandomPoissonV2",
    "RandomShuffle",
    "RandomStandardNormal",
    "RandomUniform",
    "RandomUniformInt",
    "TruncatedNormal",
}

_seed: int | None = None


def set_seed(seed: int) -> None:
    global _seed
    _seed = seed
    tf.random.set_seed(seed)
    # In place, since graphs hold these variables.
    if stateful_random_ops.global_generator is not None:
        tf.random.get_global_generator().reset_from_seed(_seed)
    if (generator := _keras_generator()) is not None:
        generator.state.assign([seed, 0])


def prepare() -> None:
    """Make the generators that are missing, from the last seed."""
    if stateful_random_ops.global_generator is None:
        with tf.init_scope():
            generator = tf.random.get_global_generator()
            if _seed is not None:
                generator.reset_from_seed(_seed)
    if _seed is not None and "keras" in sys.modules and _keras_generator() is None:
        _make_keras_generator(_seed)


def get_state() -> State:
    state: State = {}
    eager = context.context()
    if eager._seed is not None:  # Eager operations such as `tf.random.normal` draw seeds from this.
        state["eager"] = {"seed": eager._seed, "words": np.array(eager._rng.getstate()[1])}
    if eager._initialized:
        prepare()
        own = tf.random.get_global_generator()
        state["generator"] = {"algorithm": int(own.algorithm), "state": own.state.numpy()}
        if (generator := _keras_generator()) is not None:
            state["keras"] = generator.state.numpy()
    return state


def set_state(state: State) -> None:
    if "eager" in state:
        tf.random.set_seed(state["eager"]["seed"])  # Which also drops the kernels and their state.
        words = tuple(state["eager"]["words"].tolist())
        context.context()._rng.setstate((random.Random.VERSION, words, None))
    if "generator" in state:
        algorithm, words = state["generator"]["algorithm"], state["generator"]["state"]
        if tf.random.get_global_generator().algorithm == algorithm:
            tf.random.get_global_generator().reset(words)
        else:
            tf.random.set_global_generator(tf.random.Generator.from_state(words, algorithm))
    if "keras" in state:
        (_keras_generator() or _make_keras_generator(0)).state.assign(state["keras"])


def warn_if_unsaved(graph: Any) -> None:
    """Warn if a graph draws random numbers that no snapshot can hold."""
    kinds = {operation.type for operation in graph.get_operations()}
    for function in graph._functions.values():
        kinds.update(node.op for node in function.cached_definition.node_def)
    if kinds & _UNSAVED_OPERATIONS:
        # From this one line, so that Python shows it once.
        warnings.warn(
            "A compiled function draws from tf.random.normal, tf.nn.dropout or the like, whose "
            "state cannot be saved, so this run will not resume exactly. Draw from "
            "tf.random.get_global_generator() or keras.random, or pass the noise in.",
            stacklevel=1,
        )


def _keras_generator() -> Any:
    globals_ = sys.modules.get("keras.src.backend.common.global_state")
    return globals_ and globals_.get_global_attribute(_KERAS_KEY)


def _make_keras_generator(seed: int) -> Any:
    """Keras's own way draws from Python's generator, which would then differ on resume."""
    import keras
    from keras.src.backend.common import global_state

    with tf.init_scope():
        generator = keras.random.SeedGenerator(seed)
    global_state.set_global_attribute(_KERAS_KEY, generator)
    return generator
