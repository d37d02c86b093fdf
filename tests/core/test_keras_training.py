"""What Keras layers ask of training: their losses, constraints and `trainable`."""

import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.algos import TrustRegion
from garage_lite.core import get_backend
from garage_lite.core.backend import backend_module

pytestmark = pytest.mark.tf

X = np.float32([[3.0]])


@pytest.fixture
def b():
    return get_backend("tf")


@pytest.fixture
def keras():
    import keras

    return keras


def doubling(keras, **options):
    """A layer whose one weight is 2."""
    start = keras.initializers.Constant(2.0)
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer=start, **options)
    layer.build((None, 1))
    return layer


def policy_on(network):
    policies = backend_module("tf", "policies")
    return policies.DeterministicMLPPolicy(EnvSpec.from_sizes(1, 1), network=network)


def weight_of(layer):
    return layer.kernel.numpy().item()


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("option", "loss", "slope"), [("kernel_regularizer", 2, 2), ("activity_regularizer", 18, 18)]
)
def test_a_shared_layers_regulariser_counts_once(b, keras, option, loss, slope, is_compiled):
    layer = doubling(keras, **{option: keras.regularizers.L2(0.5)})
    policy, other = policy_on(keras.Sequential([layer])), policy_on(layer)
    optimizer = b.optimizer(policy, other, kind="sgd", lr=0.01)

    def nothing(x):
        features = other.features(x) + policy.features(x)
        with b.no_grad():
            policy.features(10 * x)  # As for a target.
        return 0 * b.sum(features)

    def step(x):
        return optimizer.minimize(lambda: nothing(x))["Loss"]

    assert float((b.compile(step) if is_compiled else step)(b.tensor(X))) == pytest.approx(loss)
    assert weight_of(layer) == pytest.approx(2 - 0.01 * slope)


def test_the_losses_of_other_layers_and_earlier_calls_do_not_count(b, keras):
    l2 = keras.regularizers.L2(0.5)
    own = doubling(keras, activity_regularizer=l2)
    excluded = doubling(keras, kernel_regularizer=l2, activity_regularizer=l2)
    frozen = doubling(keras, kernel_regularizer=l2, trainable=False)
    own(X)
    optimizer = b.optimizer(own, excluded, frozen, exclude=[excluded])
    assert float(optimizer.minimize(lambda: b.sum(excluded(X)))["Loss"]) == 6


def test_a_loss_that_cannot_be_reached_is_warned_of(b, keras):
    layer = doubling(keras, activity_regularizer=keras.regularizers.L2(0.5))
    inner = b.compile(layer, optimize=False)
    with pytest.warns(UserWarning, match="do not count"):
        b.optimizer(layer).minimize(lambda: b.sum(inner(X)))


def test_a_regulariser_counts_in_a_trust_region(b, keras):
    layer = doubling(keras, kernel_regularizer=keras.regularizers.L2(0.5))
    policy = policy_on(layer)
    region = TrustRegion(
        policy,
        lambda x: 0 * b.sum(policy.features(x)),
        lambda x: b.sum(b.square(policy.features(x) - 6)),
    )
    report = region.step(X, limit=0.09, damping=0.001)
    assert (report["Loss"], weight_of(layer)) == pytest.approx((2, 1.9), abs=1e-4)


def test_a_constraint_holds_after_a_step(b, keras):
    layer = doubling(keras, kernel_constraint=keras.constraints.NonNeg())
    b.optimizer(layer, kind="sgd", lr=1).minimize(lambda: b.sum(layer(X)))
    assert weight_of(layer) == 0


@pytest.mark.parametrize("holder", ["model", "layer", "variable"])
def test_keras_flags_reach_a_compiled_step(b, keras, holder):
    layer = doubling(keras)
    model = keras.Sequential([layer])
    flagged = {"model": model, "layer": layer, "variable": layer.kernel}[holder]
    flagged.trainable = False
    optimizer = b.optimizer(model, kind="sgd", lr=0.25)
    step = b.compile(lambda x: optimizer.minimize(lambda: b.sum(model(x))))
    for trainable, expected in [(False, 2), (True, 1.25), (False, 1.25), (True, 0.5)]:
        flagged.trainable = trainable
        step(X)
        assert weight_of(layer) == expected


def test_one_weight_of_a_frozen_model_can_be_thawed(b, keras):
    model = keras.Sequential([doubling(keras), doubling(keras), keras.layers.BatchNormalization()])
    model(X)
    b.set_trainable(model, False)
    assert list(b.weights(model)) == ["0", "1", "2", "3"]
    b.set_trainable(model, True, ["1"])
    assert list(b.variables(model, trainable_only=True)) == ["1"]
    b.set_trainable(model, True)
    assert b.variables(model, trainable_only=True).keys() == b.weights(model).keys()
