import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite import spaces
from garage_lite.core import ConfigError
from garage_lite.sampler import EpsilonGreedy, GaussianNoise, LocalSampler, OrnsteinUhlenbeckNoise
from tests.sampler.helpers import Constant, Counter, in_turn

UNIT = spaces.Box(-1, 1, (1,))


def test_gaussian_noise_is_independent_and_scaled_per_dimension():
    space, rng = spaces.Box([-1, 0], [1, 200]), np.random.default_rng(0)
    actions = GaussianNoise(0.1)(np.tile([0.5, 100], (5000, 1)), space, rng)
    assert_allclose(actions.mean(0), [0.5, 100], rtol=0.01)
    assert_allclose(actions.std(0), [0.1, 10], rtol=0.03)
    assert abs(np.corrcoef(actions.T)[0, 1]) < 0.04


def test_noisy_actions_stay_within_the_bounds():
    actions = GaussianNoise(5)(np.zeros((50, 1)), UNIT, np.random.default_rng(0))
    assert (actions.min(), actions.max()) == (-1, 1)


def drift(sampler, n_steps, theta):
    noise = OrnsteinUhlenbeckNoise(0.01, theta=theta)
    return sampler.obtain_steps(Constant([0.0]), n_steps, exploration=noise)


def test_ou_noise_remembers_within_each_envs_own_episode():
    """With theta 1 it has no memory, and so shows the draws that the seed gives."""

    def actions(theta):
        envs = in_turn(Counter(2, action_space=UNIT), Counter(3, action_space=UNIT))
        sampler = LocalSampler(envs, n_envs=2, seed=1)
        return np.concatenate([drift(sampler, 2, theta).actions[..., 0] for _ in range(7)])

    expected = actions(1)
    for t in range(1, 7):
        expected[t] += 0.75 * expected[t - 1] * (t % np.array([2, 3]) > 0)
    assert_allclose(actions(0.25), expected, atol=1e-7)
    assert (expected[:, 0] != expected[:, 1]).all()


def test_the_memory_of_ou_noise_is_in_the_samplers_state():
    first, second = (LocalSampler(Counter(100, action_space=UNIT), seed=i) for i in range(2))
    drift(first, 5, 0.1)
    second.set_state(first.get_state())
    assert_array_equal(drift(first, 5, 0.1).actions, drift(second, 5, 0.1).actions)


def test_random_actions_are_uniform_over_the_legal_ones():
    mask = np.tile([[1, 0, 1], [0, 1, 0]], (1000, 1))
    space, rng = spaces.Discrete(3, start=1), np.random.default_rng(0)
    actions = EpsilonGreedy(1)(np.ones(2000, int), space, rng, mask=mask)
    assert_allclose(np.bincount(actions[::2]) / 1000, [0, 0.5, 0, 0.5], atol=0.04)
    assert 2 not in actions[::2]
    assert (actions[1::2] == 2).all()


def test_misuse_is_refused():
    actions, rng = np.zeros((1, 1)), np.random.default_rng(0)
    for space in (spaces.Discrete(2), spaces.Box(0, np.inf, (1,))):
        with pytest.raises(ConfigError, match="needs bounded Box actions"):
            GaussianNoise()(actions, space, rng)
    with pytest.raises(ConfigError, match="needs memory"):
        OrnsteinUhlenbeckNoise()(actions, UNIT, rng)
