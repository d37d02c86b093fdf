"""Users' own networks inside components, and their subclasses of components."""

import math

import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError, get_backend
from tests.components.helpers import (
    COMPONENTS,
    COPIERS,
    IMAGE,
    MIXED,
    VECTOR,
    assert_close,
    build,
    called,
    class_of,
    inputs_of,
    loss_of,
    main_tensor,
    outputs,
    spec_for,
    train,
    users_code,
    weights,
)

KINDS = ["plain", "wrapping", "sequential", "batch_norm"]
KERAS_KINDS = ["keras_layer", "keras_functional", "keras_own_layer", "keras_subclass"]
EVERY_NETWORK = pytest.mark.parametrize(
    ("backend_name", "kind"),
    [pytest.param("torch", kind, marks=pytest.mark.torch) for kind in KINDS]
    + [pytest.param("tf", kind, marks=pytest.mark.tf) for kind in KINDS + KERAS_KINDS],
)


def with_network(backend, kind, name="GaussianMLPPolicy"):
    network = users_code(backend).NETWORKS[kind]()
    return class_of(backend, name)(spec_for(name), network=network, output_w_init="orthogonal")


def shifted(backend, **arguments):
    return users_code(backend).ShiftedPolicy(spec_for("GaussianMLPPolicy"), 4, **arguments)


@pytest.mark.parametrize("name", COMPONENTS)
def test_every_component_trains_a_network(backend, name):
    network = users_code(backend).Plain()
    component = build(backend, name, VECTOR, network=network)
    before = [np.array(v) for v in backend.arrays(backend.variables(network)).values()]
    train(component)
    after = backend.arrays(backend.variables(network)).values()
    assert all((old != new).any() for old, new in zip(before, after, strict=True))


@EVERY_NETWORK
def test_a_network_is_trained_and_is_in_the_flat_parameters(backend, kind):
    policy, other = with_network(backend, kind), with_network(backend, kind)
    trained = backend.variables(policy.network, trainable_only=True).values()
    n_own, start = sum(math.prod(variable.shape) for variable in trained), policy.get_param_values()
    assert len(start) == 6 * 2 + 2 + 2 + n_own
    other.set_param_values(start)
    assert_close(outputs(other), outputs(policy))
    optimizer, loss = backend.optimizer(policy), loss_of(policy)
    backend.compile(lambda: optimizer.minimize(loss), optimize=False)()
    assert (policy.get_param_values() != start)[-n_own:].mean() > 0.5


@EVERY_NETWORK
@pytest.mark.parametrize("how", COPIERS)
def test_a_network_is_copied_with_its_component(backend, kind, how):
    policy = with_network(backend, kind)
    train(policy)
    expected, twin = called(policy), COPIERS[how](policy)
    assert_close(called(twin), expected)
    train(twin)
    assert (called(policy) == expected).all()
    assert_close(called(COPIERS[how](twin)), called(twin))
    train(policy)
    if kind != "batch_norm":  # Its dropout draws from the framework's generator.
        assert_close(called(twin), called(policy))
    assert not np.allclose(called(twin), expected)


@EVERY_NETWORK
def test_call_with_reaches_into_a_network(backend, kind):
    policy, other = with_network(backend, kind), with_network(backend, kind)
    before = called(policy)
    with backend.no_grad():
        inputs = backend.tensors(inputs_of(policy))
        result = backend.call_with(policy, other.named_variables(trainable_only=True), *inputs)
    assert_close(backend.numpy(result.mean), called(other))
    assert (called(policy) == before).all()


@pytest.mark.parametrize("name", COMPONENTS)
def test_call_with_is_differentiable_in_the_substitutes(backend, name):
    component, other = build(backend, name), build(backend, name)
    variables, inputs = other.named_variables(trainable_only=True), inputs_of(component)

    def through_substitutes():
        result = backend.call_with(component, variables, *backend.tensors(inputs))
        return backend.mean(backend.square(main_tensor(result) - 1.0))

    actual, expected = (
        backend.arrays(backend.gradients(loss, list(variables.values())))
        for loss in (through_substitutes, loss_of(other))
    )
    assert any(gradient.any() for gradient in expected)
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


def test_batch_norm_learns_only_in_training_and_reaches_a_target_network(backend):
    qf = with_network(backend, "batch_norm", "DiscreteMLPQFunction")
    target, start = qf.clone(), weights(qf)
    assert_close(qf.get_qval(np.ones((1, 3))), qf.get_qval(np.ones((2, 3)))[:1])
    np.testing.assert_equal(weights(qf), start)
    train(qf)
    statistics = start.keys() - qf.named_variables(trainable_only=True).keys()
    assert sum((weights(qf)[name] != start[name]).any() for name in statistics) >= 2
    backend.polyak(target, qf)
    np.testing.assert_equal(weights(target), weights(qf))


def test_a_baseline_fits_through_a_network(backend):
    network = users_code(backend).NETWORKS["sequential"]()
    baseline = build(backend, "ContinuousMLPBaseline", network=network, lr=0.03, update_epochs=80)
    [observations] = inputs_of(baseline, 32)
    path = {"observations": observations, "returns": 10 * observations[:, 0]}
    baseline.fit([path])
    assert np.mean((baseline.predict(path) - path["returns"]) ** 2) < 0.1 * path["returns"].var()


def test_a_network_gets_encoded_observations_in_the_spaces_structure(backend):
    def features(pick, observations):
        network = users_code(backend).Picking(pick)
        qf = build(backend, "DiscreteMLPQFunction", MIXED, network=network, hidden_sizes=())
        return backend.numpy(qf.features(backend.tensors(observations))).tolist()

    value = {"camera": np.full(IMAGE.shape, 255, np.uint8), "parts": (np.zeros(3), 3)}
    for observations in (MIXED.batch([value]), MIXED.flatten_n([value])):
        assert features(lambda x: x["camera"][:, 5, 4], observations) == [[1, 1, 1]]
        assert features(lambda x: x["parts"][1], observations) == [[0, 0, 1]]


def test_a_network_that_cannot_work_is_a_clear_error(backend):
    users = users_code(backend)
    for arguments, message in [
        ({"network": users.Plain}, "needs a (torch.nn|tf).Module"),
        ({"network": users.Picking(lambda x: (x, x))}, "must return one tensor.*not a tuple"),
        ({"network": users.Picking(lambda x: x[:1])}, r"one row for each.*\(1, 3\)"),
        ({"network": users.Plain(), "observations": spaces.Discrete(7)}, r"failed on.*\(2, 7\)"),
    ]:
        with pytest.raises(ConfigError, match=message):
            build(backend, "GaussianMLPPolicy", **arguments)


def test_a_subclass_acts_through_its_own_forward_pass(backend):
    policy = shifted(backend)
    before = policy.get_actions(*inputs_of(policy))[1]["mean"]
    assert_close(before, called(policy))
    policy.shift = 1.0
    after = policy.get_actions(*inputs_of(policy))[1]["mean"]
    assert_close(after, called(policy))
    assert not np.allclose(after, before)


@pytest.mark.parametrize("how", COPIERS)
def test_a_subclass_is_copied_with_its_arguments_weights_and_attributes(backend, how):
    policy = shifted(backend, shift=0.5, init_std=0.3).clone("renamed")
    assert len(policy.get_param_values()) == (3 * 4 + 4) + (4 * 2 + 2) + 2 + (3 * 3 + 3)
    train(policy)
    policy.shift = 2.0
    expected, twin = outputs(policy), COPIERS[how](policy)
    assert (type(twin), twin.shift, twin.init_std, twin.name) == (type(policy), 2, 0.3, "renamed")
    assert_close(outputs(twin), expected)
    train(twin)
    assert (outputs(policy) == expected).all()


def test_a_subclass_may_override_only_forward(any_backend):
    class Doubled(class_of(any_backend, "DiscreteMLPQFunction")):
        def forward(self, observations):
            return -2 * super().forward(observations)

    plain = build(any_backend, "DiscreteMLPQFunction")
    qf = Doubled(**plain.arguments())
    qf.set_param_values(plain.get_param_values())
    policy = class_of(any_backend, "DiscreteQFArgmaxPolicy")(qf.env_spec, qf)
    assert_close(outputs(COPIERS["cloudpickle"](qf)), -2 * outputs(plain))
    actions = policy.actor().get_actions(*inputs_of(qf))[0]
    assert actions.tolist() == outputs(plain).argmin(1).tolist()


@pytest.mark.tf
def test_a_keras_network_that_keras_has_trained_can_be_copied():
    policy = with_network(get_backend("tf"), "sequential")
    policy.network.compile("sgd", "mse")
    policy.network.fit(np.ones((2, 3)), np.ones((2, 6)), verbose=0)
    assert_close(called(COPIERS["pickle"](policy)), called(policy))
