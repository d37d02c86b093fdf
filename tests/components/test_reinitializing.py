import random

import numpy as np
import pytest
from numpy.testing import assert_equal

from garage_lite.core import ConfigError, get_backend, seeding, set_seed
from garage_lite.core.backend import backend_module
from tests.components.helpers import (
    COMPONENTS,
    COPIERS,
    build,
    class_of,
    inputs_of,
    loss_of,
    outputs,
    spec_for,
    users_code,
    weights,
)

OPTIONS = [
    ("DiscreteMLPQFunction", {"noisy": True, "dueling": True, "layer_normalization": True}),
    ("TanhGaussianMLPPolicy", {"init_std": 0.3}),
]


def spoil(component):
    b = component.backend
    for variable in component.named_variables(trainable_only=True).values():
        b.assign(variable, np.full(tuple(variable.shape), 7, np.float32))


@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in COMPONENTS), *OPTIONS])
def test_drawn_weights_are_new_and_constants_come_back(any_backend, name, options):
    component = build(any_backend, name, **options)
    first, variables = weights(component), component.named_variables()
    spoil(component)
    component.reinitialize()
    for key, value in weights(component).items():
        assert component.named_variables()[key] is variables[key]
        assert np.array_equal(value, first[key]) != key.endswith("_kernel"), key
        assert np.abs(value).max() < 7


def test_the_initialiser_and_its_gain_are_used(any_backend):
    mlp = class_of(any_backend, "MLP")(4, 4, hidden_sizes=(), output_w_init="orthogonal:3").clone()
    mlp.reinitialize()
    kernel = weights(mlp)["output_kernel"]
    np.testing.assert_allclose(kernel.T @ kernel, 9 * np.eye(4), atol=1e-5)


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_draws_what_the_original_does_unless_it_gets_a_seed(backend, copier):
    initializer = users_code(backend).he_normal
    original = build(backend, "DiscreteQFArgmaxPolicy", hidden_w_init=initializer)
    same, other = (COPIERS[copier](original) for _ in range(2))
    original.reinitialize()
    same.reinitialize()
    other.reinitialize(seed=1)
    assert_equal(same.get_state(), original.get_state())
    for key in ("qf.hidden_0_kernel", "qf.output_kernel"):
        assert not np.array_equal(weights(other)[key], weights(original)[key])
    same.reinitialize()
    assert not np.array_equal(outputs(same), outputs(original))
    same.reinitialize(seed=1)
    assert_equal(same.get_state(), other.get_state())


@pytest.mark.both
@pytest.mark.parametrize("name", ["GaussianLSTMPolicy", "DiscreteQFArgmaxPolicy"])
def test_the_back_ends_agree(name):
    drawn = []
    for backend in ("torch", "tf"):
        set_seed(1)
        component = build(get_backend(backend), name)
        component.reinitialize()
        drawn.append(weights(component))
    assert_equal(*drawn)


def test_statistics_and_a_trunk_stay(any_backend):
    policy = build(any_backend, "GaussianMLPPolicy", normalize_obs=True)
    policy.update_obs_statistics(inputs_of(policy)[0])
    baseline = build(any_backend, "ContinuousMLPBaseline", trunk=policy)
    before, own = weights(policy), weights(baseline)["output_kernel"]
    baseline.reinitialize()
    assert_equal(weights(policy), before)
    assert not np.array_equal(weights(baseline)["output_kernel"], own)
    policy.reinitialize()
    for key in ("obs_mean", "obs_std", "obs_count"):
        assert_equal(weights(policy)[key], before[key])


def test_a_compiled_update_goes_on_with_the_new_weights(backend):
    qf = build(backend, "DiscreteMLPQFunction")
    optimizer = backend.optimizer(qf, lr=0.01)
    step = backend.compile(lambda: optimizer.minimize(loss_of(qf))["Loss"])
    for _ in range(4):
        step()
    qf.reinitialize()
    expected = float(backend.numpy(loss_of(qf)()))
    assert float(step()) == pytest.approx(expected, rel=1e-5)
    assert float(step()) != pytest.approx(expected, rel=1e-5)


def test_users_networks_are_drawn_from_the_components_generator(backend):
    code = users_code(backend)
    for kind, make in code.NETWORKS.items():
        activation = code.LearnedActivation
        policy = build(backend, "GaussianMLPPolicy", network=make(), hidden_nonlinearity=activation)
        if backend.name == "tf" and kind in ("plain", "keras_subclass"):
            with pytest.raises(ConfigError, match="reset_parameters"):  # No initialiser is known.
                policy.reinitialize()
            continue
        first, twin = weights(policy), policy.clone()
        spoil(policy)
        generators = seeding.get_global_state()
        policy.reinitialize()
        assert_equal(seeding.get_global_state(), generators)
        seeding.seed_global_generators(random.randrange(100))
        twin.reinitialize()
        assert_equal(weights(twin), weights(policy))
        for key, value in weights(policy).items():
            assert not (value == 7).any(), (kind, key)
            assert value.ndim < 2 or not np.array_equal(value, first[key]), (kind, key)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_batch_norm_statistics_start_anew_unless_the_layer_is_frozen(backend, is_frozen):
    policy = build(backend, "GaussianMLPPolicy", network=users_code(backend).batch_norm())
    first = weights(policy)
    statistics = first.keys() - policy.named_variables(trainable_only=True).keys()
    loss_of(policy)()
    if is_frozen and backend.name == "torch":
        policy.network.requires_grad_(False)
    elif is_frozen:
        policy.network.trainable = False
    before = weights(policy)
    policy.reinitialize()
    for key in [key for key in first if key.startswith("network")] if is_frozen else statistics:
        if first[key].shape != (2,):  # Dropout's seed goes on.
            assert_equal(weights(policy)[key], (before if is_frozen else first)[key])


def test_a_frozen_variable_stays_beside_one_that_is_drawn(backend):
    policy = build(
        backend, "GaussianMLPPolicy", network=users_code(backend).NETWORKS["sequential"]()
    )
    spoil(policy)
    if backend.name == "torch":
        policy.network[0].weight.requires_grad_(False)
    else:
        policy.network.layers[0].kernel.trainable = False
    policy.reinitialize()
    kept = [value.shape for value in weights(policy).values() if (value == 7).all()]
    assert kept in ([(3, 6)], [(6, 3)])


def test_a_variable_that_cannot_be_drawn_is_refused_until_its_module_says_how(any_backend):
    class WithTable(class_of(any_backend, "GaussianMLPPolicy")):
        def __init__(self, spec):
            super().__init__(spec)
            self.add_variable("table", np.arange(3))
            self.add_variable("gain", np.full(3, 2))

    class Resetting(WithTable):
        def reset_parameters(self):
            self.backend.assign(self.table, np.float32([3, 4, 5]))

    policy = WithTable(spec_for("Gaussian"))
    before = policy.get_state()
    with pytest.raises(ConfigError, match=r"cannot draw table anew.*reset_parameters"):
        policy.reinitialize(seed=3)
    assert_equal(policy.get_state(), before)
    policy = Resetting(spec_for("Gaussian"))
    spoil(policy)
    policy.reinitialize()
    assert_equal([weights(policy)[key] for key in ("table", "gain")], [[3, 4, 5], [2, 2, 2]])


def test_a_dynamics_model_is_fitted_again(backend):
    model = backend_module(backend.name, "dynamics").MLPDynamicsEnsemble(
        spec_for("Gaussian"), num_models=2, hidden_sizes=(4,), max_epochs=1, optimize=False
    )
    rows = np.random.default_rng(0).uniform(-1, 1, (20, 3))
    model.fit(rows, rows[:, :2], -rows)
    model.reinitialize()
    assert not np.array_equal(*weights(model)["output_kernel"])
    assert model.fit() == 1
