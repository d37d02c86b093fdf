"""garage's exploration policies, alone and in a sampler."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from garage_lite.compat import EnvSpec
from garage_lite.compat.np.exploration_policies import (
    AddGaussianNoise,
    AddOrnsteinUhlenbeckNoise,
    EpsilonGreedyPolicy,
    ExplorationPolicy,
)
from garage_lite.compat.np.policies import ScriptedPolicy
from garage_lite.compat.sampler import DefaultWorker, FragmentWorker, LocalSampler
from garage_lite.core import ConfigError, tabular
from garage_lite.spaces import Box, Discrete
from tests.compat.own_parts import Constant, Corridor

WIDE = EnvSpec(Box(0, 1, (1,)), Box(-50, 50, (1,)))
CHOICE = EnvSpec(Discrete(1), Discrete(4))
MANY = np.zeros((4000, 1))


def test_epsilon_falls_with_the_actions_taken():
    policy = EpsilonGreedyPolicy(
        CHOICE, ScriptedPolicy([2]), total_timesteps=16_000, min_epsilon=0.2, decay_ratio=0.5
    )
    for epsilon in (1, 0.6, 0.2, 0.2):
        actions, info = policy.get_actions([0] * 4000)
        assert np.mean(actions != 2) == pytest.approx(epsilon * 3 / 4, abs=0.02)
    assert info == {}


def test_gaussian_noise_is_in_the_actions_units_and_is_clipped():
    policy = AddGaussianNoise(WIDE, Constant(3), 8000, max_sigma=2, min_sigma=1)
    for sigma in (2, 1.5, 1):
        actions, _ = policy.get_actions(MANY)
        assert (actions.mean(), actions.std()) == pytest.approx((3, sigma), rel=0.04)
    assert AddGaussianNoise(WIDE, Constant(50), 1).get_actions(MANY)[0].max() == 50
    with pytest.raises(ConfigError, match="Box actions"):
        AddGaussianNoise(CHOICE, Constant(), 1)


def test_ornstein_uhlenbeck_noise_goes_from_x0_towards_mu_in_each_episode():
    policy = AddOrnsteinUhlenbeckNoise(WIDE, Constant(10), mu=8, sigma=0, theta=2, dt=0.25, x0=4)
    assert [policy.get_actions(MANY[:2])[0].tolist() for _ in range(2)] == [[[16]] * 2, [[17]] * 2]
    policy.reset([True, False])
    assert policy.get_actions(MANY[:2])[0].tolist() == [[16], [17.5]]
    policy.reset()
    assert policy.get_action(MANY[0])[0] == 16


def test_ornstein_uhlenbeck_noise_gains_sigma_times_the_root_of_dt():
    policy = AddOrnsteinUhlenbeckNoise(WIDE, Constant(0), sigma=2, theta=2, dt=0.25)
    spreads = [policy.get_actions(MANY)[0].std() for _ in range(2)]
    assert spreads == pytest.approx([1, 1.25**0.5], rel=0.04)


@pytest.mark.parametrize("worker_class", [DefaultWorker, FragmentWorker])
def test_a_sampler_moves_the_decay_on_and_update_does_not_count_twice(worker_class):
    env = Corridor(length=10)
    policy = AddGaussianNoise(env.spec, Constant(0), 160, max_sigma=0.2, min_sigma=0)
    sampler = LocalSampler(policy, env, max_episode_length=10, worker_class=worker_class)
    sampler.obtain_samples(0, 80, None)
    episodes = sampler.obtain_samples(1, 40, None)
    assert episodes.actions.std() == pytest.approx(0.1, rel=0.3)
    policy.update(episodes)
    assert tabular.as_dict.pop("AddGaussianNoise/Sigma") == pytest.approx(0.05)
    assert pickle.loads(pickle.dumps(policy)).get_param_values()["total_env_steps"] == 120


class Negating(ExplorationPolicy):
    def get_action(self, observation):
        return -self.policy.get_action(observation)[0], {}

    def get_actions(self, observations):
        return -self.policy.get_actions(observations)[0], {}


class Halving(AddGaussianNoise):
    def get_action(self, observation):
        return super().get_action(observation)[0] / 2, {}

    def get_actions(self, observations):
        return super().get_actions(observations)[0] / 2, {}


@pytest.mark.parametrize("worker_class", [DefaultWorker, FragmentWorker])
def test_a_users_own_exploration_acts_in_a_sampler(worker_class):
    env = Corridor(length=4)
    halving = Halving(env.spec, Constant(0.5), 1, max_sigma=0, min_sigma=0)
    for policy, action in [(Negating(Constant(0.5)), -0.5), (halving, 0.25)]:
        sampler = LocalSampler(policy, env, max_episode_length=4, worker_class=worker_class)
        assert_allclose(sampler.obtain_samples(0, 8, None).actions, action)
    assert halving.get_param_values()["total_env_steps"] == 8
