import numpy as np
import pytest
from gymnasium import spaces

from garage_lite.core import ConfigError
from garage_lite.sampler import EpsilonGreedy, LocalSampler
from tests.sampler.helpers import Constant, Counter


def explore(space, action, epsilon, n_steps=2000):
    sampler = LocalSampler(Counter(action_space=space), n_envs=2, seed=1)
    return sampler.obtain_steps(Constant(action), n_steps, exploration=EpsilonGreedy(epsilon))


@pytest.mark.parametrize("epsilon", [0, 0.4, 1])
def test_it_explores_uniformly_and_for_each_env_by_itself(epsilon):
    actions = explore(spaces.Discrete(4, start=1), 1, epsilon).actions
    shares = np.bincount(actions.ravel(), minlength=5) / actions.size
    np.testing.assert_allclose(shares, [0, 1 - 0.75 * epsilon, *[epsilon / 4] * 3], atol=0.03)
    assert (actions != 1).all(axis=1).mean() == pytest.approx((0.75 * epsilon) ** 2, abs=0.04)


def test_it_covers_a_box():
    actions = explore(spaces.Box(10, 20, (1,)), [10.0], 1).actions
    np.testing.assert_allclose(np.quantile(actions, [0, 0.5, 1]), [10, 15, 20], atol=0.3)


def test_it_follows_the_samplers_seed():
    first, second = (explore(spaces.Discrete(4), 0, 0.5, 40).actions for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_bad_settings_are_refused():
    with pytest.raises(ConfigError, match="epsilon must be"):
        EpsilonGreedy(2)
    with pytest.raises(ConfigError, match="bounded Box"):
        explore(spaces.Box(-np.inf, np.inf, (1,)), [0.0], 1)
