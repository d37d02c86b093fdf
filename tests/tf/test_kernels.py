"""bfloat16, and oneDNN's convolutions. Where the CPU lacks bfloat16, TensorFlow imitates it."""

import os
import platform

import numpy as np
import pytest

from garage_lite.core import ConfigError, get_backend
from tests.tf.helpers import draws, trained

pytestmark = pytest.mark.tf

NO_PADDING = ((0, 0), (0, 0))
#: bfloat16 rounds it to 1.
NEARLY_ONE = np.float32(1 + 2**-10)


@pytest.fixture
def b(monkeypatch):
    monkeypatch.setattr("garage_lite.tf.backend.has_bfloat16", lambda device: True)
    return get_backend("tf")


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("width", "expected"), [(32, 32.0), (2, 32.03125)])
def test_wide_products_round_in_both_passes_and_in_users_layers(b, optimize, width, expected):
    import keras

    layer = keras.layers.Dense(width, kernel_initializer="ones")
    layer.build((None, 32))

    def products(x, kernel):
        with b.computing_in("bfloat16"):
            with b.computing_in("bfloat16"), b.computing_in("float32"):
                exact = x @ kernel
            (gradient,) = b.gradients(lambda: b.sum(x @ kernel), [kernel])
            stacked = (x[None] @ kernel[None])[0]
            return exact, [b.linear(x, kernel, 0.0), layer(x), stacked, gradient]

    inputs = np.full((32, 32), NEARLY_ONE), np.ones((32, width))
    exact, results = b.arrays(b.compile(products, optimize=optimize)(*inputs))
    assert exact[0, 0] == 32.03125
    assert [(each[0, 0], each.dtype) for each in results] == [(expected, np.float32)] * 4


def test_a_compiled_convolution_follows_the_scope_that_it_is_called_in(b):
    convolve = b.compile(lambda x, kernel: b.conv2d(x, kernel, [0.0], (1, 1), NO_PADDING))
    inputs = np.full((1, 2, 2, 1), NEARLY_ONE), np.ones((1, 2, 2, 1))
    with b.computing_in("bfloat16"):
        assert b.numpy(convolve(*inputs)).item() == 4
    assert b.numpy(convolve(*inputs)).item() == 4 * NEARLY_ONE


def test_eager_products_are_refused(b):
    x = b.tensor(np.ones((32, 32)))
    with b.computing_in("bfloat16"), pytest.raises(ConfigError, match="only compiled functions"):
        b.linear(x, x, 0.0)


def test_an_algorithm_learns_nearly_the_same_in_bfloat16(b):
    settings = {"hidden_sizes": (32, 32), "compile": False}
    exact, rounded = (
        trained("ppo", precision=precision, **settings).policy.get_param_values()
        for precision in ("float32", "bfloat16")
    )
    assert 0 < np.abs(exact - rounded).mean() < 1e-4


def test_a_cpu_without_the_instructions_is_refused(monkeypatch):
    monkeypatch.setattr("garage_lite.tf.backend.has_bfloat16", lambda device: False)
    with pytest.raises(ConfigError, match="instructions that this cpu lacks"):
        trained("ppo", precision="bfloat16")


def test_convolutions_take_onednn_unless_tensorflow_does_and_agree_with_eager_ones():
    import tensorflow as tf

    from garage_lite.tf import internals, onednn
    from garage_lite.tf.compiler import operation_types

    b, kinds = get_backend("tf"), set()

    def loss(x, kernel):
        x = b.transpose(x, (0, 2, 3, 1))
        return b.sum(b.square(b.conv2d(x, kernel, tf.zeros(4), (2, 1), ((1, 0), (0, 1)))))

    def curvature(*inputs):
        def slope():
            gradients = b.gradients(lambda: loss(*inputs), inputs, nested=True)
            return sum(b.sum(b.square(each)) for each in gradients)

        results = b.gradients(slope, inputs)
        if not tf.executing_eagerly():
            kinds.update(operation_types(tf.compat.v1.get_default_graph()))
        return results

    inputs = b.tensors(draws((2, 3, 7, 6), (4, 3, 2, 3)))
    compiled = b.compile(loss)
    from_outside = b.gradients(lambda: compiled(*inputs), inputs)
    pairs = [
        *zip(b.compile(curvature)(*inputs), curvature(*inputs), strict=True),
        *zip(from_outside, b.gradients(lambda: loss(*inputs), inputs), strict=True),
    ]
    for ours, eager in pairs:
        np.testing.assert_allclose(ours, eager, atol=1e-5 * np.abs(eager).max())
    assert ("_MklNativeConv2DBackpropFilter" in kinds) == onednn._should_use_onednn()
    is_linux_pc = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    if is_linux_pc and "TF_ENABLE_ONEDNN_OPTS" not in os.environ:
        assert onednn._should_use_onednn() != internals.is_onednn_on()
