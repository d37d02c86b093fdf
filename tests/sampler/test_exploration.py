import numpy as np
import pytest
from gymnasium import spaces

from garage_lite.core import ConfigError, get_backend
from garage_lite.sampler import EpsilonGreedy, LocalSampler
from tests.components.helpers import build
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


class SameAsEpsilonGreedy(EpsilonGreedy):
    """A subclass may read the policy's actions, so the network runs for it."""


@pytest.mark.parametrize(
    ("name", "space", "arguments", "is_run"),
    [
        ("DiscreteQFArgmaxPolicy", spaces.Discrete(3, start=1), {}, False),
        ("DeterministicMLPPolicy", spaces.Box(-1, 1, (2,), np.float64), {}, False),
        ("DiscreteQFArgmaxPolicy", spaces.Discrete(3), {"noisy": True}, True),
        ("TanhGaussianMLPPolicy", spaces.Box(-1, 1, (2,)), {}, True),
    ],
)
def test_replacing_every_action_spares_a_network_that_draws_nothing(
    monkeypatch, name, space, arguments, is_run
):
    b, calls, found = get_backend("np"), [], []
    monkeypatch.setattr(type(b), "linear", lambda _, x, w, bias: calls.append(1) or x @ w + bias)
    for kind in (SameAsEpsilonGreedy, EpsilonGreedy):
        sampler = LocalSampler(Counter(action_space=space), n_envs=2, seed=1)
        policy = build(b, name, sampler.spec.observation_space, space, **arguments)
        calls.clear()
        found.append(sampler.obtain_steps(policy, 12, exploration=kind(1)).actions)
    np.testing.assert_array_equal(*found, strict=True)
    assert bool(calls) is is_run
