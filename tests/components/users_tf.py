"""What a TensorFlow user would write. `users_torch` has the same names."""

import keras
import tensorflow as tf

from garage_lite.tf.modules import MLP
from garage_lite.tf.policies import GaussianMLPPolicy

ones, zeros = tf.ones_initializer(), tf.constant_initializer(0)
relu, tanh, sine = tf.nn.relu, tf.nn.tanh, tf.sin
NAMED_RELUS = [tf.nn.relu, keras.activations.relu]
RANDOM_INITIALIZERS = [
    keras.initializers.GlorotUniform(),
    keras.initializers.HeNormal,
    tf.random_normal_initializer(stddev=0.1),
]
he_normal, LearnedActivation = keras.initializers.HeNormal(), keras.layers.PReLU


class Plain(tf.Module):
    """Takes vectors of 3, with or without actions."""

    def __init__(self, width=6):
        super().__init__()
        self.weights = [tf.Variable(tf.random.normal((3, width))), tf.Variable(tf.zeros(width))]

    def __call__(self, observations, actions=None):
        x = tf.tanh(observations @ self.weights[0] + self.weights[1])
        return x if actions is None else tf.concat([x, actions], -1)


class Wrapping(tf.Module):
    def __init__(self):
        super().__init__()
        self.body = MLP(3, 6, hidden_sizes=(4,))
        self.last = keras.layers.Dense(6)

    def __call__(self, observations):
        return self.last(self.body(observations))


class Picking(tf.Module):
    def __init__(self, pick):
        super().__init__()
        self.pick = pick

    def __call__(self, observations):
        return self.pick(observations)


class KerasSubclass(keras.Model):
    """Neither registered with Keras nor given a `get_config`."""

    def __init__(self, width):
        super().__init__()
        self.steps = [keras.layers.Dense(width, activation="tanh"), keras.layers.Dropout(0.0)]
        self.named = {"last": functional(width)}
        self.scale = self.add_weight(shape=(), initializer="ones")

    def call(self, x):
        for step in self.steps:
            x = step(x)
        return self.scale * self.named["last"](x)


class Doubling(keras.Layer):
    def call(self, x):
        return 2 * x


def functional(width=3):
    inputs = keras.Input((width,))
    return keras.Model(inputs, keras.layers.Lambda(lambda x: 2 * x)(keras.layers.Dense(6)(inputs)))


def batch_norm():
    layers = keras.layers
    return keras.Sequential([layers.BatchNormalization(), layers.Dense(6), layers.Dropout(0.5)])


NETWORKS = {
    "plain": Plain,
    "wrapping": Wrapping,
    "sequential": lambda: keras.Sequential([keras.layers.Dense(6, tf.nn.tanh)]),
    "batch_norm": batch_norm,
    "keras_layer": lambda: keras.layers.Dense(6),
    "keras_functional": functional,
    "keras_own_layer": lambda: keras.Sequential([keras.layers.Dense(6, tf.nn.elu), Doubling()]),
    "keras_subclass": lambda: KerasSubclass(6),
}


class ShiftedPolicy(GaussianMLPPolicy):
    def __init__(self, env_spec, width, *, shift=0.0, **arguments):
        super().__init__(env_spec, hidden_sizes=(width,), output_w_init="orthogonal", **arguments)
        self.shift = shift
        self.before = keras.layers.Dense(3)
        self.before.build((None, 3))

    def forward(self, observations):
        return super().forward(self.before(observations) + self.shift)


def native_optimizer(component):
    return keras.optimizers.Adam(0.01)


def native_step(component, optimizer, loss):
    with tf.GradientTape() as tape:
        value = loss()
    variables = component.trainable_variables
    optimizer.apply(tape.gradient(value, variables, unconnected_gradients="zero"), variables)
