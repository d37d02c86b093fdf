"""The policy's entropy as a part of the reward."""

import numpy as np
import pytest
from scipy import stats

from garage_lite import train
from garage_lite.core import get_backend
from garage_lite.envs import GymEnv, RecallEnv
from garage_lite.envs.wrappers import ObserveActionMask
from garage_lite.np.baselines import LinearFeatureBaseline
from garage_lite.sampler import LocalSampler
from tests.algos.on_policy.helpers import BOX_SPEC, SPEC, Watching, coin, episode, linear, make
from tests.algos.on_policy.test_masks import Strict
from tests.components.helpers import assert_close, build
from tests.sampler.helpers import read_progress

#: With these, an advantage is the step's own reward and entropy.
ONE_STEP = {"discount": 0.0, "entropy_reward_weight": 1.0}


def test_the_entropy_is_added_after_scaling_and_flows_back_to_earlier_steps(backend):
    # The odds are 1:1 at the first step and 1:3 at the second, with entropies 0.6931 and 0.5623.
    policy = coin(backend, (0.5, 0.5), kernel=[0, np.log(3)])
    settings = {"discount": 0.5, "gae_lambda": 1.0, "reward_scale": 10}
    baseline = LinearFeatureBaseline(SPEC)
    algo = make(Watching, policy, baseline, entropy_reward_weight=2, **settings)
    steps = episode([1, 2], observations=[0, 1, 5])
    algo.learn(steps)
    expected = [10 + 1.3863 + 0.5 * 21.1247, 20 + 1.1247]
    assert_close(algo.samples.advantages, expected, 1e-3)
    assert_close(baseline.predict({"observations": [[0], [1]]}), expected, 1e-3)
    assert_close(algo.take_metrics()["EntropyReward"], 0.6931 + 0.5623, 1e-3)
    assert steps.rewards.ravel().tolist() == [1, 2]


def test_a_gaussian_with_one_spread_gives_each_step_its_entropy(backend):
    algo = make(Watching, linear(backend, "GaussianMLPPolicy", BOX_SPEC, init_std=0.1), **ONE_STEP)
    algo.learn(episode([0, 1], np.float32([[0], [1]])))
    assert_close(algo.samples.advantages, [-0.8836, 0.1164], 1e-3)


def test_a_recurrent_policys_entropy_is_the_one_that_it_acted_with(backend):
    env = GymEnv(RecallEnv(length=4))
    policy = build(backend, "CategoricalGRUPolicy", env.observation_space, env.action_space)
    policy.set_param_values(np.random.default_rng(0).normal(size=len(policy.get_param_values())))
    with LocalSampler(env, n_envs=2) as sampler:
        episodes = sampler.obtain_episodes(policy, n_episodes=3)
    algo = make(Watching, policy, sequence_length=3, **ONE_STEP)
    algo.learn(episodes.to_steps())
    entropies = stats.entropy(episodes.agent_infos["prob"], axis=1)
    assert_close(algo.samples.advantages.ravel(), episodes.rewards + entropies, 1e-4)


def test_illegal_actions_add_no_entropy(backend):
    env = ObserveActionMask(GymEnv(Strict()))
    parts = "CategoricalMLPPolicy", env.observation_space, env.action_space
    with LocalSampler(env, n_envs=2) as sampler:
        steps = sampler.obtain_steps(build(get_backend("np"), *parts), 16)
    algo = make(Watching, build(backend, *parts, output_w_init="zeros"), **ONE_STEP)
    algo.learn(steps)
    n_legal = steps.observations["action_mask"].sum(-1).ravel()
    assert set(n_legal) == {1, 2}
    assert_close(algo.samples.advantages, 1 + np.log(n_legal.astype(float)))


def test_a_subclass_chooses_the_estimate(backend):
    class Sampled(Watching):
        def entropy_rewards(self, distribution, batch):
            return -batch.log_probs

    class Averaged(Watching):
        def entropy_rewards(self, distribution, batch):
            return self.backend.mean(distribution.entropy())

    algo = make(Sampled, coin(backend), **ONE_STEP)
    algo.learn(episode([0, 0], [0, 1]))
    assert_close(algo.samples.advantages, np.log([4, 4 / 3]))
    with pytest.raises(ValueError, match="entropy_rewards"):
        make(Averaged, coin(backend), **ONE_STEP).learn(episode([0, 0]))


def test_the_log_keeps_a_tensor_envs_own_return(backend_name, tmp_path):
    config = {"n_envs": 2, "batch_size": 128, "hidden_sizes": (4,), "update_epochs": 1}
    config |= {"entropy_reward_weight": 3, "eval_episodes": 0, "compile": False}
    options = {"backend": backend_name, "seed": 0, "out": tmp_path, "console": False}
    train("ppo", "garage_lite/CartPole-v1", steps=128, config=config, **options)
    log = read_progress(tmp_path)
    assert_close(log["AverageReturn"], log["AverageEpisodeLength"])
    assert_close(log["EntropyReward"], [3 * np.log(2)], 1e-2)
