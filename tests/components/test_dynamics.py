import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError, NonFiniteError, set_seed
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(10, 20, (1,)))


def ensemble(backend, spec=SPEC, **options):
    options = {"num_models": 3, "hidden_sizes": (16,), "lr": 0.01, **options}
    return backend_module(backend, "dynamics").MLPDynamicsEnsemble(spec, **options)


def transitions(n, noise=0.0, seed=0):
    """Far from the origin, with changes of very different sizes."""
    rng = np.random.default_rng(seed)
    observations, actions = 100 + rng.normal(size=(n, 2)), rng.uniform(10, 20, (n, 1))
    changes = np.column_stack([0.01 * (actions[:, 0] - 15), 50 * (observations[:, 0] - 100)])
    return observations, actions, observations + changes + noise * rng.normal(size=(n, 2))


def test_it_learns_changes_of_any_scale(backend_name):
    model = ensemble(backend_name)
    model.fit(*transitions(500))
    observations, actions, following = transitions(50, seed=1)
    errors = np.abs(model.predict(observations, actions) - following).mean(0)
    assert (errors < 0.05 * (following - observations).std(0)).all()
    assert model.validation_errors.max() < 0.01
    by_member = [model.predict(observations, actions, member=i) for i in range(3)]
    assert not np.array_equal(by_member[0], by_member[1])
    assert_allclose(np.mean(by_member, 0), model.predict(observations, actions), atol=1e-4)
    assert_allclose(differentiable_means(model, observations, actions), by_member, atol=1e-4)


def differentiable_means(model, *inputs):
    return model.backend.numpy(model(*inputs).mean)


def test_a_gaussian_model_learns_the_noise(backend_name):
    model = ensemble(backend_name, gaussian=True)
    model.fit(*transitions(2000, noise=3.0))
    observations, actions = np.full((3000, 2), 100.0), np.full((3000, 1), 15.0)
    following, *_ = model.step(observations, actions, np.arange(3000) % 3, np.random.default_rng(0))
    assert_allclose(following.std(0), 3, rtol=0.25)


def test_each_member_stops_by_itself_and_new_data_restarts_it(backend_name):
    model = ensemble(backend_name, num_models=4, max_epochs=500, optimize=False)
    observations, actions, _ = transitions(60)
    noise = np.random.default_rng(1).normal(size=(60, 2))
    model.add(observations, actions, observations + noise)  # Nothing to learn, so it overfits.
    history = []
    while not model.is_fitted:
        model.fit_epoch()
        history.append(model.validation_errors)
    n_moves = (np.diff(history, axis=0) != 0).sum(0)
    assert len(history) < 50
    assert np.median(history[0]) > 0.6  # The constant reward and terminal do not count.
    assert len(set(n_moves)) > 1
    for errors, n in zip(np.transpose(history), n_moves, strict=True):
        average = 1.5 * errors[0]
        for error in errors[:n]:
            assert error <= average
            average = 0.8 * average + 0.2 * error
        assert errors[n] > average
    assert model.fit() == 0
    assert model.fit(*transitions(5)) > 1


def test_splits_differ_between_members_and_outlast_old_data():
    model = ensemble("np", buffer_size=300)
    model.add(*transitions(250))
    before = model.data.held_out(3, 0.2)
    model.add(*transitions(120, seed=1))
    assert len(model.data) == 300
    assert_array_equal(model.data.held_out(3, 0.2)[:, :180], before[:, 70:])
    assert_allclose(before.mean(1), 0.2, atol=0.07)
    assert (before[0] != before[1]).any()


@pytest.mark.torch
def test_held_out_rows_are_not_trained_on():
    def weights(swap):
        set_seed(1)
        model = ensemble("torch", num_models=1, max_epochs=1)
        observations, actions, _ = transitions(64)
        probe = model.clone()
        probe.add(observations, actions, observations)
        rows = np.flatnonzero(probe.data.held_out(1, 0.1)[0] == (swap == "held out"))[:2]
        rewards = np.arange(64.0)
        if swap:
            rewards[rows] = rewards[rows[::-1]]  # This leaves the statistics as they are.
        model.fit(observations, actions, observations, rewards=rewards)
        return model.get_param_values()

    assert_array_equal(weights("held out"), weights(None))
    assert not np.array_equal(weights("training"), weights(None))


def test_it_learns_rewards_and_terminal_states_but_not_time_limits(backend_name):
    model = ensemble(backend_name, max_epochs=30, hidden_sizes=(32, 32))
    observations, actions, following = transitions(1500)
    rewards, terminals = actions[:, 0] ** 2, observations[:, 1] > 100.5
    model.fit(observations, actions, following, rewards=rewards, terminals=terminals)
    _, guessed, ends = model.step(observations, actions, np.arange(1500) % 3, None)
    assert np.abs(guessed - rewards).mean() < 0.1 * rewards.std()
    assert (ends == terminals).mean() > 0.97

    env = GymEnv("CartPole-v1", max_episode_length=3)
    with LocalSampler(env, n_envs=2) as sampler:
        steps = sampler.obtain_steps(CategoricalMLPPolicy(env.spec), 60)
    model = ensemble(backend_name, env.spec, max_epochs=1, optimize=False)
    model.fit(steps)
    _, rewards, ends = model.step(steps.observations[2], [0, 1], np.arange(2), None)
    assert steps.timeouts[2].all()
    assert (rewards.round(3).tolist(), ends.tolist()) == ([1, 1], [False, False])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_predicts_and_learns_alike_and_apart(backend_name, duplicate):
    options = {"max_epochs": 1, "layer_normalization": True, "optimize": False}
    model = ensemble(backend_name, reward_fn=lambda b, s, a, n: a[:, 0], **options)
    model.fit(*transitions(40))
    twin, before = duplicate(model), model.get_param_values()
    twin.fit(*transitions(9, seed=1))
    assert_array_equal(model.get_param_values(), before)
    model.fit(*transitions(9, seed=1))
    assert_array_equal(model.get_param_values(), twin.get_param_values())


def test_it_moves_to_numpy(backend_name):
    cls = backend_module(backend_name, "dynamics").MLPDynamicsModel
    model = cls(SPEC, hidden_sizes=(4,), max_epochs=1, optimize=False)
    model.fit(*transitions(40))
    inputs = transitions(5)[:2]
    assert_allclose(model.to_backend("np").predict(*inputs), model.predict(*inputs), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spec": EnvSpec(spaces.Image((8, 8, 3)), spaces.Discrete(2))}, "model-free"),
        ({"known_env": "Hopper"}, "Did you mean 'Hopper-v5'"),
        ({"known_env": "Hopper-v5"}, r"sizes \(11, 3\), but this env has \(2, 1\)"),
        ({"reward_fn": lambda s, a, n: a}, r"reward_fn\(backend, observations"),
        ({"terminal_fn": lambda b, s, a, n: a}, r"gave the shape \(4, 1\)"),
        ({"reward_fn": "my_module:reward"}, "pass it from Python"),
        ({"validation_share": 0}, "strictly between"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ConfigError, match=message):
        ensemble("np", **options)


def test_bad_data_is_refused_whole():
    model, (observations, actions, following) = ensemble("np"), transitions(4)
    with pytest.raises(ConfigError, match="4 actions, but 3 next_observations"):
        model.add(observations, actions, following[:3])
    with pytest.raises(NonFiniteError, match="rewards"):
        model.add(observations, actions, following, rewards=[0, 0, np.nan, 0])
    with pytest.raises(ConfigError, match="add transitions first"):
        model.fit_epoch()
    with pytest.raises(ConfigError, match="add transitions first"):
        model.fit()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("lr", 0.1), ("minibatch_size", 4), ("buffer_size", 30), ("validation_share", 0.5)),
        *(("persistence", 0.0), ("max_epochs", 4), ("optimize", None)),
    ],
)
def test_an_assigned_setting_acts_as_if_the_model_was_built_with_it(backend_name, name, value):
    options = {"max_epochs": 3, "optimize": False}
    model, built = (
        ensemble(backend_name, **options),
        ensemble(backend_name, **options | {name: value}),
    )
    model.add(*transitions(60))
    model.fit_epoch()
    built.set_state(model.get_state())
    setattr(model, name, value)
    assert model.fit() == built.fit()
    np.testing.assert_equal(model.get_state(), built.get_state())
    assert getattr(model.clone(), name) == value


def test_a_transition_keeps_its_side_of_the_split_in_a_buffer_that_has_grown():
    model = ensemble("np", buffer_size=10)
    model.add(*transitions(25))
    model.buffer_size = 40
    before = model.data.held_out(3, 0.5)
    model.add(*transitions(20))
    assert_array_equal(model.data.held_out(3, 0.5)[:, :10], before)


@pytest.mark.parametrize(
    ("name", "value"), [("validation_share", 0), ("lr", -1), ("num_models", 2)]
)
def test_a_setting_that_cannot_be_obeyed_is_refused(name, value):
    model = ensemble("np")
    with pytest.raises(ConfigError, match=name):
        setattr(model, name, value)
    assert getattr(model, name) != value
