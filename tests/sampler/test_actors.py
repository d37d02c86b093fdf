import numpy as np
import pytest
from gymnasium import spaces

from garage_lite.core import ConfigError
from garage_lite.core.backend import backend_module
from garage_lite.sampler import LocalSampler
from tests.sampler.helpers import Constant, Counter, Noisy, Remembering, assert_same, in_turn

BOX = spaces.Box(-9, 9, (1,))


@pytest.fixture
def sampler():
    return LocalSampler(Counter(action_space=BOX), n_envs=2)


@pytest.fixture
def gaussian(any_backend):
    return backend_module(any_backend.name, "policies").GaussianMLPPolicy


def test_a_policy_acts_with_its_newest_weights(sampler, gaussian):
    policy = gaussian(sampler.spec)
    for _ in range(2):
        policy.set_param_values(policy.get_param_values() + 0.05)
        episodes = sampler.obtain_episodes(policy, 6, deterministic=True)
        expected = policy.get_actions(episodes.observations)[1]["mean"]
        np.testing.assert_allclose(episodes.actions, expected, atol=1e-5)


def test_back_ends_collect_the_same_steps(backend_name):
    first, second = (LocalSampler(Noisy, seed=1) for _ in range(2))
    policy = backend_module(backend_name, "policies").CategoricalMLPPolicy(first.spec)
    assert_same(first.obtain_steps(policy, 30), second.obtain_steps(policy.to_backend("np"), 30))


def test_a_subclass_acts_through_its_own_code(sampler, gaussian):
    class Blind(gaussian):
        def forward(self, observations):
            return super().forward(observations * 0)

    class One(gaussian):
        def get_action(self, observation, deterministic=False):
            return np.ones(1), {}

    class Two(gaussian):
        def get_actions(self, observations, deterministic=False):
            return np.full((len(observations), 1), 2.0), {}

    for cls, action in ((Blind, 0), (One, 1), (Two, 2)):
        episodes = sampler.obtain_episodes(cls(sampler.spec), 6, deterministic=True)
        assert episodes.actions.ravel().tolist() == [action] * 6


def test_a_policy_is_told_which_episodes_are_new():
    envs = in_turn(Counter(2, action_space=BOX), Counter(3, action_space=BOX))
    steps = LocalSampler(envs, n_envs=2).obtain_steps(Remembering(), 20)
    np.testing.assert_array_equal(steps.actions[..., 0], steps.timesteps + 1)


def test_a_policy_without_a_deterministic_mode_can_be_evaluated(sampler):
    assert sampler.play(Constant([0.0]), 1, deterministic=True) == [(3, 3)]


def test_a_whole_first_action_does_not_round_the_later_ones(sampler):
    class Halving:
        def get_action(self, observation):
            return [0.5 if observation[0] else 0], None

    assert sampler.obtain_steps(Halving(), 4).actions.ravel().tolist() == [0, 0, 0.5, 0.5]


def test_a_policy_may_reuse_its_arrays_and_give_any_info(sampler):
    class Reusing:
        actions = np.zeros((2, 1), np.float32)

        def get_actions(self, observations):
            self.actions[:] = observations
            observations[:] = -1
            return self.actions, {"mean": self.actions, "list": [1, 2], "name": "x", "loss": 0.5}

    episodes = sampler.obtain_episodes(Reusing(), n_episodes=1)
    assert episodes.agent_infos.keys() == {"mean", "list"}
    for values in (episodes.observations, episodes.actions, episodes.agent_infos["mean"]):
        assert values.ravel().tolist() == [0, 1, 2]


def test_what_is_no_policy_is_refused(sampler):
    class WithLogProbs:
        def get_actions(self, observations):
            return np.zeros((2, 1)), np.zeros(2)

    class Silent:
        def get_action(self, observation):
            pass

    class Short:
        def get_actions(self, observations):
            return np.zeros((1, 1)), {}

    for policy, message in [
        (object(), "has neither"),
        (WithLogProbs(), "action and an info"),
        (Silent(), "returned None"),
        (Short(), "1 actions for 2"),
    ]:
        with pytest.raises(ConfigError, match=message):
            sampler.obtain_steps(policy, 2)
