"""Dense layers, their nonlinearities and initialisers, and the arguments of all components."""

import inspect

import numpy as np
import pytest

from garage_lite.core import ConfigError, get_backend, set_seed
from garage_lite.core.backend import backend_module
from garage_lite.envs import PointEnv
from tests.components.helpers import (
    COMPONENTS,
    COPIERS,
    assert_close,
    build,
    called,
    class_of,
    outputs,
    train,
    users_code,
    weights,
)


def test_an_mlp_computes_its_layers_over_the_last_axis(any_backend):
    mlp = class_of(any_backend, "MLP")(
        3,
        2,
        hidden_sizes=[4],
        hidden_b_init="he_normal",
        output_b_init="ones",
        output_nonlinearity="sigmoid",
        layer_normalization=True,
    )
    mlp.set_param_values(np.random.default_rng(0).normal(size=len(mlp.get_param_values())))
    w, x = weights(mlp), np.random.default_rng(1).normal(size=(2, 5, 3))
    h = x @ w["hidden_0_kernel"] + w["hidden_0_bias"]
    h = (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)
    h = np.tanh(h * w["hidden_0_norm_scale"] + w["hidden_0_norm_offset"])
    expected = 1 / (1 + np.exp(-(h @ w["output_kernel"] + w["output_bias"])))
    assert_close(called(mlp, x), expected)
    assert_close(called(mlp, x[0, 0]), expected[0, 0])
    with pytest.raises(ValueError, match=r"\(\.\.\., 3\), not \(5, 2\)"):
        called(mlp, np.zeros((5, 2)))


def test_the_frameworks_own_callables_give_known_outputs(backend):
    users = users_code(backend)
    qf = build(
        backend,
        "DiscreteMLPQFunction",
        hidden_sizes=(2, 4),
        hidden_nonlinearity=users.relu,
        hidden_w_init=users.ones,
        hidden_b_init=users.zeros,
        output_nonlinearity=users.sine,
        output_w_init=users.ones,
        output_b_init=users.ones,
    )
    for one in (qf, *(copier(qf) for copier in COPIERS.values())):
        assert_close(one.get_qval([np.ones(3), -np.ones(3)]), np.sin([[25] * 4, [1] * 4]))


def test_the_frameworks_own_relus_and_initialisers_do_not_tie_a_policy_to_it(backend):
    users = users_code(backend)
    for relu in users.NAMED_RELUS:
        arguments = {"hidden_nonlinearity": relu, "output_w_init": users.he_normal}
        policy = build(backend, "GaussianMLPPolicy", **arguments)
        assert_close(outputs(policy.to_backend("np")), outputs(policy))


def test_the_frameworks_own_initialisers_follow_the_seed_and_differ_by_layer(backend):
    def kernels(initializer, seed):
        set_seed(seed)
        mlp = class_of(backend, "MLP")(4, 4, hidden_sizes=(4, 4), hidden_w_init=initializer)
        return [weights(mlp)[f"hidden_{i}_kernel"].tolist() for i in range(2)]

    for initializer in users_code(backend).RANDOM_INITIALIZERS:
        first, second = kernels(initializer, 1)
        assert first != second
        assert kernels(initializer, 1) == [first, second] != kernels(initializer, 2)


def check_he_variance(backend, initializer):
    arguments = {"filters": ((40, (3, 2)),), "hidden_sizes": (20,), "hidden_w_init": initializer}
    w = weights(class_of(backend, "CNN")((5, 5, 4), **arguments))
    variances = [w["conv_0_kernel"].var(), w["hidden_0_kernel"].var()]
    np.testing.assert_allclose(variances, [2 / (3 * 2 * 4), 2 / (3 * 4 * 40)], rtol=0.15)


def test_the_frameworks_own_initialisers_see_the_right_fans(backend):
    check_he_variance(backend, users_code(backend).he_normal)


@pytest.mark.parametrize("name", ["he_normal", "he_uniform", "fan_in_uniform:2.449"])
def test_named_initialisers_see_the_right_fans(name):
    check_he_variance(get_backend("np"), name)


@pytest.mark.parametrize("shape", [(30, 50), (50, 30)])
def test_xavier_and_orthogonal_weights(shape):
    def kernel(name):
        mlp = class_of(get_backend("np"), "MLP")(*shape, hidden_sizes=(), output_w_init=name)
        return weights(mlp)["output_kernel"]

    assert_close(np.linalg.svd(kernel("orthogonal:0.5"), compute_uv=False), 0.5)
    for name in ("xavier_normal", "xavier_uniform"):
        assert kernel(name).var() == pytest.approx(2 / 80, rel=0.1)


def test_a_lambda_nonlinearity_survives_every_copy(any_backend):
    policy = build(any_backend, "GaussianMLPPolicy", hidden_nonlinearity=lambda x: x * x)
    for copier in COPIERS.values():
        assert_close(called(copier(policy)), called(policy))


@pytest.mark.parametrize("name", ["GaussianMLPPolicy", "GaussianCNNPolicy"])
def test_a_nonlinearity_with_weights_is_trained_and_copied(backend, name):
    policy = build(backend, name, hidden_nonlinearity=users_code(backend).LearnedActivation)
    before = weights(policy)
    train(policy)
    learned = before.keys() - weights(build(backend, name)).keys()
    assert learned
    assert all((weights(policy)[key] != before[key]).any() for key in learned)
    assert_close(called(COPIERS["pickle"](policy)), called(policy))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hidden_size": (3,)}, "Did you mean 'hidden_sizes'"),
        ({"hidden_sizes": (3, 0)}, "hidden_sizes must be a list of whole numbers"),
        ({"hidden_nonlinearity": "rleu"}, "Did you mean 'relu'"),
        ({"hidden_nonlinearity": "rleu", "hidden_sizes": ()}, "Did you mean 'relu'"),
        ({"hidden_nonlinearity": lambda: 0}, "hidden_nonlinearity .* must take"),
        ({"hidden_w_init": "orthagonal"}, "Did you mean 'orthogonal'"),
        ({"hidden_w_init": lambda: 0}, "initialiser .* cannot make"),
        ({"output_w_init": "orthogonal:big"}, "must be a number"),
        ({"output_w_init": "orthogonal:nan"}, "must be a number"),
        ({"layer_normalization": "yes"}, "true or false"),
        ({"init_std": 0}, "init_std must be a number above 0"),
        ({"min_std": 2, "max_std": 1}, "exceeds max_std"),
        ({"device": "abacus"}, "'abacus'"),
    ],
)
def test_a_bad_argument_is_a_clear_error(any_backend, arguments, message):
    with pytest.raises(ConfigError, match=message):
        build(any_backend, "GaussianMLPPolicy", **arguments)


def test_an_env_in_place_of_its_spec_is_a_clear_error(any_backend):
    with pytest.raises(ConfigError, match=r"EnvSpec first.*\.spec"):
        class_of(any_backend, "GaussianMLPPolicy")(PointEnv())


def test_every_component_is_tested_and_takes_env_spec_and_then_keywords(backend):
    homes = [
        backend_module(backend.name, home) for home in ("policies", "q_functions", "baselines")
    ]
    assert [name for home in homes for name in home.__all__] == COMPONENTS
    for name in COMPONENTS:
        parameters = inspect.signature(class_of(backend, name)).parameters.values()
        positional = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        assert positional == (["env_spec", "qf"] if "Argmax" in name else ["env_spec"])
