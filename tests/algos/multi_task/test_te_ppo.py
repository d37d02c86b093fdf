"""TEPPO's maths on numbers worked out by hand, and what it refuses."""

import contextlib
import functools
import math

import numpy as np
import pytest

import garage_lite
from garage_lite import EnvSpec, spaces
from garage_lite.algos import PPO, TEPPO
from garage_lite.core import ConfigError, StepBatch, tree
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv, MultiTaskEnv, PointEnv
from garage_lite.experiment import LocalRunner
from garage_lite.np.baselines import ZeroBaseline
from garage_lite.recipes import make_algorithm
from garage_lite.sampler import LocalSampler
from tests.algos.on_policy.helpers import learned, linear
from tests.components.helpers import assert_close, weights

# One number, and then the id of one of two tasks.
SPEC = EnvSpec(spaces.Box([-9.0, 0.0, 0.0], [9.0, 1.0, 1.0]), spaces.Box(-9, 9, (1,)))
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
POINTS = [functools.partial(PointEnv, goal, max_episode_length=7) for goal in ((2, 0), (-2, 0))]
TINY = {"hidden_sizes": (8,), "batch_size": 32, "n_envs": 2, "update_epochs": 1, "compile": False}


def by_hand(backend, window=1, baseline=None, **settings):
    """The tasks' latents are N(0.5, 0.5²) and N(-1, 0.5²), and the action is N(2 latent, 1).

    The inference network guesses N(the sum of its window, 1). An advantage is its step's reward.
    """
    specs = TEPPO.specs_for(SPEC, 2, latent_size=1, inference_window=window)
    gaussian = functools.partial(linear, backend, "GaussianMLPPolicy")
    inputs = list(specs.skill.observation_space.spaces)
    skill = gaussian(specs.skill, kernel=[[2.0 * (name == "latent")] for name in inputs])
    encoder = gaussian(specs.encoder, kernel=[[0.5], [-1.0]], init_std=0.5)
    policy = backend_module(backend.name, "task_embeddings").TaskEmbeddingPolicy
    plain = {"compile": False, "center_adv": False, "update_epochs": 1, "discount": 0.0}
    plain |= {"optimizer": "sgd", "lr": 0.1, "max_grad_norm": None}
    plain |= {"n_tasks": 2, "inference_weight": 0.0, "encoder_entropy_weight": 0.0}
    return TEPPO(
        SPEC,
        policy(SPEC, skill, encoder),
        baseline(specs.baseline) if baseline else ZeroBaseline(specs.baseline),
        gaussian(specs.inference, kernel=1.0),
        **plain | settings,
    )


def steps_of(seen, tasks, latents, *, actions=None, rewards=None, timesteps=None, cut_off=False):
    """One env's steps. Without `timesteps`, each is a whole episode."""
    n = len(seen)
    observations = np.float32(np.c_[seen, np.eye(2)[tasks]])
    timesteps = np.zeros(n, int) if timesteps is None else np.array(timesteps)
    ends = np.append(timesteps[1:] == 0, not timesteps.any())
    columns = {
        "observations": observations,
        "next_observations": observations,
        "actions": np.float32(actions or [0] * n)[:, None],
        "rewards": np.array(rewards or [0] * n, float),
        "terminals": ends & (not cut_off),
        "timeouts": ends & cut_off,
        "timesteps": timesteps,
        "agent_infos": {"latent": np.float32(latents)[:, None]},
    }
    return StepBatch.from_transitions(**tree.index(columns, np.s_[:, None]))


def two_steps():
    """The latents are 1 and -2 standard deviations off, and the actions 1 and 0.5 off."""
    return steps_of([0, 1], [0, 1], [1, -2], actions=[3, -3.5], rewards=[1, 3])


def test_the_policy_gradient_reaches_the_encoder(backend):
    # d loss / d latent = -advantage * 2 (action - 2 latent) / 2 steps, which is -1 and -1.5.
    # d latent / d log_std = latent - mean, which is 0.5 and -1. That gives -0.5 + 1.5 = 1.
    algo = by_hand(backend)
    algo.learn(two_steps())
    encoder = weights(algo.policy.encoder)
    assert_close(encoder["output_kernel"].ravel(), [0.5 + 0.1, -1 + 0.15])
    assert_close(encoder["output_bias"], [0.25])
    assert_close(encoder["log_std"], [math.log(0.5) - 0.1])
    assert_close(weights(algo.policy.skill)["output_bias"], [0.1 * (1 * 1 + 3 * 0.5) / 2])


def test_the_whole_loss(backend):
    algo = by_hand(backend, inference_weight=0.5, encoder_entropy_weight=0.2)
    metrics = learned(algo, two_steps())
    log_q = np.array([-(1**2) / 2, -(3**2) / 2]) - LOG_SQRT_2PI  # It guesses 0 and 1.
    entropy = math.log(0.5) + 0.5 + LOG_SQRT_2PI
    policy_loss = -np.mean([1, 3] + 0.5 * log_q)
    expected = {
        "InferenceReward": 0.5 * log_q.mean(),
        "PolicyLoss": policy_loss,
        "EncoderEntropy": entropy,
        "InferenceLoss": -log_q.mean(),
        "Loss": policy_loss - 0.2 * entropy,
        "ApproxKL": 0,
    }
    assert_close([metrics[name] for name in expected], list(expected.values()))


@pytest.mark.parametrize("backend_name", [pytest.param("torch", marks=pytest.mark.torch)])
def test_the_bonuses_can_be_limited_and_pass_through_a_softplus(backend):
    options = {"inference_log_prob_limit": 3, "softplus_entropy": True}
    algo = by_hand(backend, inference_weight=0.5, entropy_reward_weight=2, **options)
    metrics = learned(algo, two_steps())
    cross_entropies = np.array([0.5 + LOG_SQRT_2PI, 3])
    assert_close(metrics["InferenceReward"], -0.5 * np.log1p(np.exp(cross_entropies)).mean())
    assert_close(metrics["EntropyReward"], 2 * math.log1p(math.exp(0.5 + LOG_SQRT_2PI)))


@pytest.mark.parametrize("backend_name", [pytest.param("torch", marks=pytest.mark.torch)])
def test_own_inference_passes_and_varying_batches_take_the_same_steps(backend):
    shared = by_hand(backend, update_epochs=3)
    apart = by_hand(backend, update_epochs=1, inference_epochs=3)
    varying = by_hand(backend, update_epochs=3, batches_vary=True)
    for algo in (shared, apart, varying):
        algo.learn(two_steps())
    assert_close(apart.inference.get_param_values(), shared.inference.get_param_values())
    assert_close(varying.policy.get_param_values(), shared.policy.get_param_values())


def test_without_advantages_only_the_entropy_moves_the_encoder(backend):
    algo = by_hand(backend, encoder_entropy_weight=0.2, inference_lr=0.3)
    algo.learn(steps_of([0, 1], [0, 1], [1, -2]))
    assert_close(weights(algo.policy.encoder)["log_std"], [math.log(0.5) + 0.1 * 0.2])
    assert_close([algo.policy.embedding(task) for task in (0, 1)], [[0.5], [-1]])
    # The inference network's errors are 1 and -3, for the inputs 0 and 1.
    assert_close(weights(algo.inference)["output_bias"], [0.3 * (1 - 3) / 2])
    assert_close(weights(algo.inference)["output_kernel"], [[1 + 0.3 * -3 / 2]])


def test_the_skills_entropy_joins_the_reward(backend):
    samples = by_hand(backend, entropy_reward_weight=0.1).prepare(two_steps())
    assert_close(samples.advantages, np.array([1, 3]) + 0.1 * (0.5 + LOG_SQRT_2PI))


def test_a_latent_from_before_the_last_update_is_the_one_that_is_judged(backend):
    algo = by_hand(backend)
    backend.assign(algo.policy.encoder.output_bias, np.float32([0.7]))
    assert_close(algo.prepare(two_steps()).log_probs, np.array([-1 / 2, -1 / 8]) - LOG_SQRT_2PI)


def test_the_baseline_sees_the_noise_of_the_episode_that_was_cut_off(backend):
    def value_is_noise(spec):
        parts = spec.observation_space.spaces.items()
        kernel = [[float(key == "latent_noise")] for key, p in parts for _ in range(p.flat_dim)]
        return linear(backend, "ContinuousMLPBaseline", spec, kernel=kernel)

    algo = by_hand(backend, baseline=value_is_noise, discount=0.5)
    samples = algo.prepare(steps_of([0, 1], [0, 1], [1, -2], cut_off=True))
    assert_close(samples.returns, [0.5 * 1, 0.5 * -2])


def test_a_window_reaches_into_the_last_batch_but_not_into_the_last_episode(backend):
    algo = by_hand(backend, window=3)

    def windows(seen, timesteps):
        steps = steps_of(seen, [0] * len(seen), [0] * len(seen), timesteps=timesteps)
        return algo.prepare(steps).extras["windows"].tolist()

    assert windows([1, 2], [0, 1]) == [[1, 1, 1], [1, 1, 2]]
    assert windows([3], [2]) == [[1, 2, 3]]
    assert windows([4, 5, 6], [3, 0, 1]) == [[2, 3, 4], [5, 5, 5], [5, 5, 6]]


def test_each_env_has_its_own_windows(backend):
    own = [steps_of(seen, [0, 0], [0, 0], timesteps=[0, 1]) for seen in ([1, 2], [3, 4])]
    samples = by_hand(backend, window=2).prepare(StepBatch.side_by_side(own))
    assert samples.extras["windows"].tolist() == [[1, 1], [3, 3], [1, 2], [3, 4]]


def test_target_kl_counts_the_encoders_move(backend):
    algo = by_hand(backend, update_epochs=3, target_kl=1e-4)
    backend.set_trainable(algo.policy.skill, False)
    algo.learn(two_steps())
    assert algo.optimizer.steps == 1


def test_each_network_standardises_what_it_sees(backend_name):
    env = GymEnv(MultiTaskEnv(POINTS, one_hot=True))
    config = {"n_tasks": 2, "inference_window": 1, "update_epochs": 1, "compile": False}
    algo = make_algorithm("te-ppo", env.spec, backend=backend_name, config=config)
    with LocalSampler(env) as sampler:
        steps = sampler.obtain_steps(algo.policy, 16)
    algo.learn(steps)
    seen, skill = steps.observations.mean(axis=(0, 1)), weights(algo.policy.skill)
    assert_close(skill["observation_obs_mean"], seen[:3])
    assert_close(skill["latent_obs_mean"], steps.agent_infos["latent"].mean(axis=(0, 1)))
    assert_close(weights(algo.baseline)["observation_obs_mean"], seen)
    assert_close(weights(algo.inference)["obs_mean"], seen[:3])


class Sides:
    """One step, whose observation says nothing. The reward is minus the distance from `target`."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-2, 2, (1,))

    def __init__(self, target):
        self.target = target

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -abs(float(action[0]) - self.target), True, False, {}


@pytest.mark.torch
def test_it_learns_tasks_that_only_the_latent_tells_apart(tmp_path):
    config = {"batch_size": 256, "minibatch_size": 128, "lr": 1e-2, "hidden_sizes": (16,)}
    config |= {"update_epochs": 4, "eval_episodes": 0, "check_resume": False}
    options = {"steps": 5120, "seed": 0, "out": tmp_path, "console": False, "config": config}
    garage_lite.train("te-ppo", [Sides(-1), Sides(1)], backend="torch", **options)
    policy = garage_lite.load_policy(tmp_path, "np")
    left, right = policy.embedding(0), policy.embedding(1)
    actions = [
        policy.with_latent(latent).get_action([0.0], deterministic=True)[0][0]
        for latent in (left, (left + right) / 2, right)
    ]
    np.testing.assert_allclose(actions, [-1, 0, 1], atol=0.3)


@pytest.mark.torch
def test_workers_resume_in_mid_episode_exactly(tmp_path):
    config = TINY | {"sampler": "multiprocessing", "n_workers": 2, "snapshot_mode": "all"}
    config |= {"eval_episodes": 0, "check_resume": False}
    options = {"backend": "torch", "steps": 64, "console": False, "config": config}
    whole = garage_lite.train("te-ppo", POINTS, out=tmp_path / "whole", **options).algo
    with contextlib.closing(LocalRunner(tmp_path / "resumed", console=False)) as runner:
        runner.restore(tmp_path / "whole", 1)  # Each env is two steps into its third episode.
        runner.resume()
    for name in TEPPO.network_names:
        assert tree.equal(weights(getattr(runner.algo, name)), weights(getattr(whole, name)))


@pytest.mark.torch
def test_init_from_takes_every_network_with_its_settings(tmp_path):
    options = {"backend": "torch", "steps": 32, "console": False}
    shapes = {"latent_size": 3, "inference_window": 2, "encoder_hidden_sizes": (3,)}
    config = TINY | shapes | {"hidden_nonlinearity": "relu"}
    first = garage_lite.train("te-ppo", POINTS, out=tmp_path / "a", config=config, **options).algo
    config = {"init_from": tmp_path / "a"}
    runner = garage_lite.recipes.prepare(
        "te-ppo", POINTS, out=tmp_path / "b", config=config, **options
    ).runner
    runner.close()
    assert runner.algo.policy.skill.hidden_nonlinearity == "relu"
    for name in TEPPO.network_names:
        own, given = getattr(runner.algo, name), getattr(first, name)
        assert_close(own.get_param_values(), given.get_param_values())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"recurrent": "gru"}, "without a memory"),
        ({"sequence_length": 4}, "no recurrent networks"),
        ({"share_trunk": True}, "cannot use share_trunk"),
        ({"n_tasks": None}, "needs the setting n_tasks"),
        ({"n_tasks": 3}, "room for nothing but the id"),
        ({"latent_size": 0}, "latent_size"),
        ({"inference_window": 0}, "inference_window"),
        ({"encoder_recurrent": "gru"}, "encoder_recurrent"),
    ],
)
def test_unfit_settings_are_refused(backend_name, config, message):
    with pytest.raises(ConfigError, match=message):
        make_algorithm("te-ppo", SPEC, backend=backend_name, config={"n_tasks": 2, **config})


def test_unfit_parts_are_refused(backend):
    algo = by_hand(backend)
    with pytest.raises(ConfigError, match=r"baseline was built for.*latent_noise"):
        algo.baseline = ZeroBaseline(SPEC)
    with pytest.raises(ConfigError, match="must be a TaskEmbeddingPolicy"):
        algo.policy = linear(backend, "GaussianMLPPolicy", SPEC)
    with pytest.raises(ConfigError, match="inference was built for the action_space"):
        algo.inference = linear(backend, "GaussianMLPPolicy", TEPPO.specs_for(SPEC, 2).inference)
    with pytest.raises(ConfigError, match="n_tasks is 1, but the policy was built for 2"):
        by_hand(backend, n_tasks=1)
    with pytest.raises(ConfigError, match="only TEPPO can train it"):
        PPO(SPEC, algo.policy, ZeroBaseline(SPEC)).learn(two_steps())


def test_steps_without_latents_or_ids_are_refused(backend):
    algo, steps = by_hand(backend), two_steps()
    steps.observations[..., 1:] -= 0.5
    with pytest.raises(ConfigError, match="no one-hot id"):
        algo.learn(steps)
    steps.agent_infos = {}
    with pytest.raises(ConfigError, match="needs the latent of each step"):
        algo.learn(steps)
