import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError, StateError
from garage_lite.np.baselines import LinearFeatureBaseline, ZeroBaseline
from tests.components.helpers import (
    BASELINES,
    COPIERS,
    IMAGE,
    MIXED,
    RECURRENT,
    assert_close,
    build,
    called,
    class_of,
    inputs_of,
    outputs,
    samples,
    spec_for,
    train,
)

SPEC = spec_for("Baseline")


def path_for(baseline, n=64):
    """Returns far from 0, which depend on the first number in the observation."""
    space = baseline.env_spec.observation_space
    observations = space.batch(samples(space, n))
    first = observations.reshape(n, -1)[:, 0].astype(float)
    return {"observations": observations, "returns": 500 + 100 * first / first.std()}


@pytest.mark.parametrize("name", [name for name in BASELINES if name not in RECURRENT])
def test_fitting_explains_the_returns(backend, name):
    arguments = {"hidden_sizes": (32,), "hidden_nonlinearity": "tanh"}
    baseline = build(backend, name, lr=0.01, update_epochs=100, **arguments)
    path = path_for(baseline)
    baseline.fit([{key: half[i::2] for key, half in path.items()} for i in range(2)])
    predictions = baseline.predict(path)
    assert predictions.shape == (64,)
    assert np.mean((predictions - path["returns"]) ** 2) < 0.1 * path["returns"].var()


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("target", [0.0, 3.0])
def test_one_sample_is_fitted_exactly(backend, name, target):
    baseline = build(backend, name)
    path = {"observations": list(inputs_of(baseline, 1)[0]), "returns": [target]}
    baseline.fit([path])
    assert abs(baseline.predict(path)[0] - target) < 1e-8


@pytest.mark.parametrize("returns", [[0, 1e-30], [0, 1e-60], [1000, 1000 + 1e-12]])
def test_returns_that_hardly_differ_leave_it_finite(backend, returns):
    baseline = build(backend, "ContinuousMLPBaseline", update_epochs=2)
    path = {"observations": np.eye(3)[:2], "returns": returns}
    baseline.fit([path])
    assert_close(baseline.predict(path), returns)


def test_it_learns_again_after_equal_returns(backend):
    baseline = build(backend, "ContinuousMLPBaseline", lr=0.03, update_epochs=100)
    path = path_for(baseline)
    baseline.fit([{**path, "returns": np.zeros(64)}])
    baseline.fit([path])
    assert np.mean((baseline.predict(path) - path["returns"]) ** 2) < 0.1 * path["returns"].var()


def test_a_gaussian_baseline_learns_the_noise(backend):
    baseline = build(backend, "GaussianMLPBaseline", lr=0.05, update_epochs=50)
    path = path_for(baseline, 256)
    path["returns"] += np.random.default_rng(0).normal(0, 30, 256)
    baseline.fit([path])
    std = backend.numpy(baseline(backend.tensor(path["observations"])).std)
    np.testing.assert_allclose(std, 30, rtol=0.25)


def test_a_copy_goes_on_fitting_as_the_original_does(backend):
    baseline = build(backend, "GaussianMLPBaseline", update_epochs=2, minibatch_size=16)
    path, unfitted = path_for(baseline), baseline.get_state()
    baseline.fit([path])
    once, twin = baseline.predict(path), COPIERS["pickle"](baseline)
    twin.fit([path])
    assert (baseline.predict(path) == once).all()
    baseline.fit([path])
    assert (baseline.predict(path) == twin.predict(path)).all()
    baseline.set_state(unfitted)
    baseline.fit([path])
    assert (baseline.predict(path) == once).all()


def shared_trunk(backend):
    policy = build(backend, "CategoricalCNNPolicy")
    return policy, class_of(backend, "GaussianCNNBaseline")(policy.env_spec, trunk=policy)


def test_a_shared_trunk_gives_what_separate_calls_give(backend):
    policy, baseline = shared_trunk(backend)
    values, distribution = baseline.value_with_policy(policy, *backend.tensors(inputs_of(policy)))
    assert_close(backend.numpy(values), outputs(baseline)[:, 0])
    assert_close(backend.numpy(distribution.logits), called(policy))
    assert len(baseline.get_param_values()) == len(policy.get_param_values()) + 5 + 1 + 1


def test_the_value_loss_trains_a_shared_trunk_but_fit_does_not(backend):
    policy, baseline = shared_trunk(backend)
    before, unfitted = outputs(policy), outputs(baseline)
    baseline.fit([path_for(baseline)])
    assert (outputs(policy) == before).all()
    assert not np.allclose(outputs(baseline), unfitted)
    train(baseline)
    assert not np.allclose(outputs(policy), before)


@pytest.mark.parametrize("how", ["deepcopy", "pickle"])
def test_a_trunk_stays_shared_in_a_joint_copy(backend, how):
    original, original_baseline = shared_trunk(backend)
    baseline, policy = COPIERS[how]((original_baseline, original))
    assert baseline.trunk is policy is not original
    assert_close(outputs(baseline), outputs(original_baseline))


def test_a_trunk_is_checked(backend):
    cls = class_of(backend, "GaussianMLPBaseline")
    with pytest.raises(ConfigError, match="trunk takes an MLP or CNN policy"):
        cls(SPEC, trunk=build(backend, "ContinuousMLPQFunction"))
    with pytest.raises(ConfigError, match="same env's spec"):
        cls(SPEC, trunk=build(backend, "GaussianCNNPolicy"))


BAD_PATHS = [
    ([], "list of dicts"),
    ([{"observations": np.zeros((2, 3))}], "list of dicts"),
    ({"observations": np.zeros((2, 3)), "returns": [0, 1]}, "list of dicts"),
    ([{"observations": np.zeros((0, 3)), "returns": []}], "no steps"),
    ([{"observations": np.zeros((2, 3)), "returns": [0]}], "2 observations but 1 returns"),
    ([{"observations": np.zeros((2, 3)), "returns": [0, np.nan]}], "returns that are NaN"),
    ([{"observations": np.full((2, 3), np.inf), "returns": [0, 1]}], "observations that are NaN"),
]


@pytest.mark.parametrize(("paths", "message"), BAD_PATHS)
def test_a_network_refuses_bad_paths(backend, paths, message):
    with pytest.raises(ValueError, match=message):
        build(backend, "GaussianMLPBaseline").fit(paths)


@pytest.mark.parametrize(("paths", "message"), BAD_PATHS)
def test_the_linear_baseline_refuses_bad_paths(paths, message):
    with pytest.raises(ValueError, match=message):
        LinearFeatureBaseline(SPEC).fit(paths)


@pytest.mark.parametrize("cls", [LinearFeatureBaseline, ZeroBaseline])
def test_numpy_baselines_predict_zero_before_and_after_a_zero_return(cls):
    baseline = cls(spec_for("Baseline", MIXED))
    path = {"observations": samples(MIXED, 1), "returns": [0.0]}
    assert baseline.predict(path).tolist() == [0]
    baseline.fit([path])
    assert baseline.predict(path).tolist() == [0]
    assert (baseline.name, baseline.clone("other").name) == (cls.__name__, "other")


@pytest.mark.parametrize("length", [3, 50])
def test_the_linear_baseline_is_ridge_regression_on_the_stated_features(length):
    rng = np.random.default_rng(0)
    observations, returns = rng.normal(0, 8, (2, length, 3)), rng.normal(size=(2, length))
    clipped = observations.reshape(-1, 3).clip(-10, 10)
    time = np.tile(np.arange(length), 2)[:, None] / 100
    x = np.hstack([clipped, clipped**2, time, time**2, time**3, time**0])
    coefficients = np.linalg.solve(x.T @ x + 1e-5 * np.eye(10), x.T @ returns.ravel())
    baseline = LinearFeatureBaseline(SPEC)
    baseline.fit([{"observations": observations[i], "returns": returns[i]} for i in range(2)])
    assert_close(baseline.get_param_values(), coefficients, 1e-4)
    expected = (x @ coefficients)[:length]
    for copier in COPIERS.values():
        assert_close(copier(baseline).predict({"observations": observations[0]}), expected)
    later = {"observations": observations[0, 2:], "timesteps": np.arange(2, length)}
    assert_close(baseline.predict(later), expected[2:])


@pytest.mark.parametrize(("space", "value"), [(IMAGE, 1), (spaces.Box(0, 255, IMAGE.shape), 10)])
def test_the_linear_baseline_scales_only_images(space, value):
    baseline = LinearFeatureBaseline(spec_for("Baseline", spaces.Dict(camera=space)))
    baseline.set_param_values(np.eye(2 * 90 + 4)[0])
    white = {"camera": np.full(IMAGE.shape, 255, np.uint8)}
    assert baseline.predict({"observations": [white]}).tolist() == [value]
    with pytest.raises(StateError, match="184 parameters"):
        baseline.set_param_values(np.zeros(3))


def test_an_assigned_learning_rate_reaches_a_fit_that_is_compiled(backend):
    baseline = build(backend, "ContinuousMLPBaseline", update_epochs=5)
    paths = [{"observations": np.eye(3), "returns": [1, 2, 4]}]
    baseline.fit(paths)
    baseline.lr, before = 1e-12, baseline.get_param_values()
    baseline.fit(paths)
    np.testing.assert_allclose(baseline.get_param_values(), before, atol=1e-9)
