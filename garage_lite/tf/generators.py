"""Seeds, saves and restores the global generators of TensorFlow and Keras.

Each generator is a variable that is made at first use. Making a variable starts TensorFlow, after
which its number of threads cannot change. So seeding only notes the seed, and `prepare` makes the
generators once TensorFlow has to start anyway.
"""

import sys
import warnings
from typing import TYPE_CHECKING

import tensorflow as tf

from garage_lite.core import State
from garage_lite.tf import internals
from garage_lite.tf.compiler import operation_types

if TYPE_CHECKING:
    import keras

_KERAS_KEY = "global_seed_generator"
#: Random operations whose state is inside their kernel, where a snapshot cannot read it.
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
    # Reset the generators in place, since graphs refer to their variables.
    if internals.has_global_generator():
        tf.random.get_global_generator().reset_from_seed(_seed)
    if (generator := _keras_generator()) is not None:
        generator.state.assign([seed, 0])


def prepare() -> None:
    """Make the generators that are missing, from the last seed."""
    if not internals.has_global_generator():
        with tf.init_scope():
            generator = tf.random.get_global_generator()
            if _seed is not None:
                generator.reset_from_seed(_seed)
    if _seed is not None and "keras" in sys.modules and _keras_generator() is None:
        _make_keras_generator(_seed)


def get_state() -> State:
    state: State = {}
    if (eager := internals.get_eager_random_state()) is not None:
        state["eager"] = eager
    if internals.has_started():
        prepare()
        own = tf.random.get_global_generator()
        state["generator"] = {"algorithm": int(own.algorithm), "state": own.state.numpy()}
        if (generator := _keras_generator()) is not None:
            state["keras"] = generator.state.numpy()
    return state


def set_state(state: State) -> None:
    if "eager" in state:
        internals.set_eager_random_state(state["eager"])
    if "generator" in state:
        algorithm, words = state["generator"]["algorithm"], state["generator"]["state"]
        if tf.random.get_global_generator().algorithm == algorithm:
            tf.random.get_global_generator().reset(words)
        else:
            tf.random.set_global_generator(tf.random.Generator.from_state(words, algorithm))
    if "keras" in state:
        (_keras_generator() or _make_keras_generator(0)).state.assign(state["keras"])


def warn_if_unsaved(graph: tf.Graph) -> None:
    """Warn if a graph draws random numbers that no snapshot can hold."""
    if operation_types(graph) & _UNSAVED_OPERATIONS:
        # With stacklevel=1 the warning always comes from this line, so Python shows it once.
        warnings.warn(
            "A compiled function draws from tf.random.normal, tf.nn.dropout or the like, whose "
            "state cannot be saved, so this run will not resume exactly. Draw from "
            "tf.random.get_global_generator() or keras.random, or pass the noise in.",
            stacklevel=1,
        )


def _keras_generator() -> "keras.random.SeedGenerator | None":
    global_state = sys.modules.get("keras.src.backend.common.global_state")
    return None if global_state is None else global_state.get_global_attribute(_KERAS_KEY)


def _make_keras_generator(seed: int) -> "keras.random.SeedGenerator":
    """Make Keras's global generator. Keras would seed it from `random`, and so spoil a resume."""
    import keras
    from keras.src.backend.common import global_state

    with tf.init_scope():
        generator = keras.random.SeedGenerator(seed)
    global_state.set_global_attribute(_KERAS_KEY, generator)
    return generator
