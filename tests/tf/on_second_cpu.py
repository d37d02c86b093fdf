"""Checks on a device that is not TensorFlow's default. Only a new process can have two CPUs."""

import os
import pickle
import warnings

import numpy as np
import pytest

from garage_lite.core import ConfigError, get_backend
from garage_lite.envs import GymEnv
from tests.tf.helpers import trained

DEVICE = "cpu:1"


def require_there(*values):
    assert {value.device[-5:] for value in values} == {"CPU:1"}


def check_tensors_and_compiled_functions(tf, b):
    require_there(b.tensor([1.0]), b.tensor(tf.ones(1)), b.tensor(tf.ones(1, tf.float64)))
    for optimize in (False, True):
        double = b.compile(lambda x: 2 * x, optimize=optimize)
        require_there(double(1.0), double(1.0))
    x = b.tensor(1.0)
    with b.no_grad():
        require_there(x + x)
    require_there(*b.gradients(lambda: x * x, [x]))
    with pytest.raises(ConfigError, match="cannot use device 'cpu:2'"):
        get_backend("tf", "cpu:2")


def check_a_keras_network_and_optimizer(tf, b):
    import keras

    from garage_lite.tf.policies import GaussianMLPPolicy

    layers = [keras.Input((3,)), keras.layers.Dense(4), keras.layers.Dropout(0.1)]
    network, made = keras.Sequential(layers), []
    kernel = network.layers[0].kernel.value
    first = kernel.numpy()
    policy = GaussianMLPPolicy(GymEnv("Pendulum-v1").spec, network=network, device=DEVICE)
    np.testing.assert_array_equal(kernel, first)

    def make(lr):
        made.append(keras.optimizers.Adam(lr))
        return made[-1]

    optimizer, x = b.optimizer(policy, kind=make), b.tensor(np.ones((2, 3)))
    step = b.compile(lambda x: optimizer.minimize(lambda: b.sum(policy(x).mode)))
    require_there(step(x)["Loss"], step(x)["Loss"], policy(x).parameters["mean"])
    assert (kernel.numpy() != first).any()
    require_there(kernel, *policy.variables, *(each.value for each in made[0].variables))
    require_there(*pickle.loads(pickle.dumps(policy)).variables)
    assert policy.get_actions(np.ones((2, 3), np.float32))[0].shape == (2, 1)


def check_that_a_traced_network_is_not_moved_from_under_its_graph(tf, b):
    class Scale(tf.Module):
        def __init__(self):
            self.factor = tf.Variable(2.0)

        @tf.function(autograph=False)
        def __call__(self, x):
            return self.factor * x

    used, fresh = Scale(), Scale()
    used(tf.ones(()))
    with pytest.raises(ConfigError, match=r"cannot move .* Build it under"):
        b.place_network(used)
    b.place_network(fresh)
    require_there(fresh.factor)
    assert fresh(tf.ones(())) == 2


def main():
    import garage_lite.tf  # noqa: F401

    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    import tensorflow as tf

    # This fails if the import has started TensorFlow.
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    warnings.filterwarnings("error", "XLA cannot compile")
    b = get_backend("tf", DEVICE)
    check_tensors_and_compiled_functions(tf, b)
    check_a_keras_network_and_optimizer(tf, b)
    check_that_a_traced_network_is_not_moved_from_under_its_graph(tf, b)
    for name in ("ppo", "dqn"):
        require_there(*trained(name, device=DEVICE).policy.variables)


if __name__ == "__main__":
    main()
