"""The known rewards and terminations, against the real envs' own."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite.core import get_backend, tree
from garage_lite.envs import GymEnv
from garage_lite.functional.known_envs import KNOWN_ENVS
from garage_lite.np.policies import GaussianMLPPolicy
from garage_lite.sampler import EpsilonGreedy, LocalSampler

# The root mean squared error that is left where the distance covered is not observed.
ERRORS = {
    "Pendulum-v1": 1e-5,
    "HalfCheetah-v5": 0.2,
    "Hopper-v5": 0.01,
    "Walker2d-v5": 0.02,
    "Ant-v5": 0.1,
}


@functools.cache
def played(env_id):
    if env_id != "Pendulum-v1":
        pytest.importorskip("mujoco")
    env = GymEnv(env_id)
    with LocalSampler(env, seed=1) as sampler:
        policy = GaussianMLPPolicy(env.spec)
        episodes = sampler.obtain_episodes(policy, 600, exploration=EpsilonGreedy(1.0))
    return episodes, (episodes.observations, episodes.actions, episodes.next_observations)


@pytest.mark.parametrize("env_id", KNOWN_ENVS)
def test_they_agree_with_the_env(any_backend, env_id):
    b, known, (episodes, arrays) = any_backend, KNOWN_ENVS[env_id], played(env_id)
    errors = b.numpy(known.reward(b, *b.tensors(arrays))) - episodes.rewards
    assert np.sqrt(np.mean(errors**2)) < ERRORS[env_id]
    assert_array_equal(b.numpy(known.terminal(b, *b.tensors(arrays))), episodes.terminals)
    assert episodes.terminals.any() == (env_id not in ("Pendulum-v1", "HalfCheetah-v5"))


@pytest.mark.parametrize("env_id", [name for name in KNOWN_ENVS if name != "Pendulum-v1"])
def test_all_but_the_speed_is_exact(env_id):
    episodes, (before, actions, after) = played(env_id)
    speed = {"Hopper-v5": 5, "Ant-v5": 13}.get(env_id, 8)
    before, after = tree.copy((before, after))
    before[:, speed] = after[:, speed] = episodes.env_infos["x_velocity"]
    rewards = KNOWN_ENVS[env_id].reward(get_backend("np"), before, actions, after)
    assert_allclose(rewards, episodes.rewards, atol=1e-5)


def test_rewards_are_differentiable(backend):
    before, actions = backend.tensors((np.array([[0.0, 1.0, 2.0]]), np.array([[1.5]])))
    reward = KNOWN_ENVS["Pendulum-v1"].reward
    slopes = backend.gradients(
        lambda: backend.sum(reward(backend, before, actions, before)), [before, actions]
    )
    assert_allclose(np.hstack(backend.arrays(slopes)), [[np.pi, 0, -0.4, -0.003]], atol=1e-5)
