"""Recurrent networks in the on-policy algorithms."""

import pickle

import numpy as np
import pytest
from scipy import stats

from garage_lite import load_policy, resume, spaces, train
from garage_lite.algos import A2C, PPO, TRPO, VPG
from garage_lite.core import ConfigError, configurable, get_backend
from garage_lite.envs import GymEnv, RecallEnv
from garage_lite.np.baselines import LinearFeatureBaseline
from garage_lite.sampler import LocalSampler, MultiprocessingSampler
from garage_lite.testing import NoiseEnv
from tests.algos.on_policy.helpers import BOX_SPEC, Watching, episode, learned, make
from tests.components.helpers import VECTOR, assert_close, build, class_of

ACTIONS = spaces.Box(-2, 2, (1,))


@configurable
class WatchedPPO(PPO):
    def update(self, samples):
        self.samples = samples
        super().update(samples)


def network(backend, name, **arguments):
    return build(backend, name, VECTOR, ACTIONS, **arguments)


def steps_and_densities(sampler, policy, batch_size):
    """The next steps, and the log-density with which the sampler drew each action.

    From the same state, a policy with mean 0 draws the very noise that the real one then adds.
    """
    state = sampler.get_state()
    silent = network(get_backend("np"), "GaussianMLPPolicy", output_w_init="zeros")
    noise = sampler.obtain_steps(silent, batch_size).actions
    sampler.set_state(state)
    return sampler.obtain_steps(policy, batch_size), stats.norm.logpdf(noise)


@pytest.mark.parametrize(
    ("kind", "sampler_class", "options"),
    [("GRU", LocalSampler, {}), ("LSTM", MultiprocessingSampler, {"n_workers": 2})],
)
def test_the_learner_replays_what_the_sampler_did(backend, kind, sampler_class, options):
    policy = network(backend, f"Gaussian{kind}Policy", learn_std=False, normalize_obs=True)
    algo = make(WatchedPPO, policy, sequence_length=3, lr=0.05)
    with sampler_class(NoiseEnv(VECTOR, ACTIONS), n_envs=3, **options) as sampler:
        for batch in range(3):
            if batch == 2:
                algo = pickle.loads(pickle.dumps(algo))
            steps, densities = steps_and_densities(sampler, algo.policy, 18)
            assert steps.ends.any()
            assert steps.timesteps[0].any() == (batch > 0)
            metrics = learned(algo, steps)
            rows, actions = algo.samples, steps.actions.ravel()
            replayed = rows.log_probs.ravel()[rows.actions.ravel().argsort()]
            assert_close(np.exp(replayed - densities.ravel()[actions.argsort()]), 1, 1e-4)
            assert_close(metrics["ApproxKL"], 0, 1e-6)


def test_whole_episodes_replay_with_the_reported_probabilities(backend):
    env = GymEnv(RecallEnv(length=4))
    policy = build(backend, "CategoricalLSTMPolicy", env.observation_space, env.action_space)
    with LocalSampler(env, n_envs=2) as sampler:
        episodes = sampler.obtain_episodes(policy, n_episodes=3)
    algo = make(Watching, policy, sequence_length=6)
    algo.learn(episodes.to_steps())
    acted = episodes.agent_infos["prob"][np.arange(12), episodes.actions]
    assert_close(np.exp(algo.samples.log_probs.ravel()), acted)


def test_each_env_forgets_at_the_end_of_its_own_episode(any_backend):
    policy = network(any_backend, "GaussianGRUPolicy")
    with LocalSampler(NoiseEnv(VECTOR, ACTIONS), n_envs=3) as sampler:
        episodes = sampler.obtain_episodes(policy, n_episodes=6, deterministic=True)
    assert len(set(episodes.lengths)) > 1
    for one in episodes.split():
        assert_close(one.actions, any_backend.numpy(policy(one.observations[None]).mean)[0])


@pytest.mark.parametrize("is_shared", [False, True])
def test_values_and_bootstraps_come_from_each_episodes_history(backend, is_shared):
    policy = network(backend, "GaussianGRUPolicy" if is_shared else "GaussianMLPPolicy")
    baseline = (
        network(backend, "GaussianMLPBaseline", trunk=policy)
        if is_shared
        else network(backend, "GaussianLSTMBaseline")
    )
    algo = make(Watching, policy, baseline, sequence_length=3, discount=0.9, gae_lambda=0)
    histories, n_timeouts = [[], []], 0
    with LocalSampler(NoiseEnv(VECTOR, ACTIONS), n_envs=2) as sampler:
        for _ in range(3):
            steps = sampler.obtain_steps(policy, 12)
            algo.learn(steps)
            n_timeouts += steps.timeouts.sum()
            for t, env in np.ndindex(6, 2):
                histories[env].append(steps.observations[t, env])
                path = {"observations": [*histories[env], steps.next_observations[t, env]]}
                value, following = baseline.predict(path)[-2:]
                target = steps.rewards[t, env] + 0.9 * following * ~steps.terminals[t, env]
                place = algo.samples.actions[..., 0] == steps.actions[t, env, 0]
                assert_close(algo.samples.returns[place], [target])
                assert_close(algo.samples.advantages[place], [target - value])
                if steps.ends[t, env]:
                    histories[env].clear()
    assert n_timeouts


@pytest.mark.parametrize(
    ("cls", "policy_name", "baseline_name"),
    [
        (PPO, "GaussianGRUPolicy", "ContinuousMLPBaseline"),
        (A2C, "GaussianMLPPolicy", "GaussianGRUBaseline"),
        (VPG, "GaussianLSTMPolicy", "GaussianGRUBaseline"),
        (TRPO, "GaussianGRUPolicy", None),
    ],
)
def test_any_policy_learns_with_any_baseline(backend, cls, policy_name, baseline_name):
    policy = network(backend, policy_name)
    baseline = LinearFeatureBaseline(policy.env_spec)
    if baseline_name:
        baseline = network(backend, baseline_name)
    before = [part.get_param_values() for part in (policy, baseline)]
    algo = make(cls, policy, baseline, sequence_length=2, **({"n_steps": 8} if cls is A2C else {}))
    with LocalSampler(NoiseEnv(VECTOR, ACTIONS), n_envs=2) as sampler:
        algo.learn(sampler.obtain_steps(policy, 16))
    for part, old in zip((policy, baseline), before, strict=True):
        assert (part.get_param_values() != old).mean() > 0.95


@pytest.mark.parametrize(("sequence_length", "is_reached"), [(2, False), (4, True)])
def test_a_reward_trains_what_was_seen_earlier_in_its_sequence(
    backend, sequence_length, is_reached
):
    policy = class_of(backend, "GaussianGRUPolicy")(BOX_SPEC, hidden_sizes=(), hidden_dim=2)
    before = policy.get_state()["variables"]["cell_input_kernel"]
    algo = make(VPG, policy, sequence_length=sequence_length, discount=0)
    algo.learn(episode([0, 0, 0, 1], [[1.0]] * 4, [1, 0, 0, 0, 0]))
    assert (policy.get_state()["variables"]["cell_input_kernel"] != before).any() == is_reached


def test_fragments_may_be_shorter_than_a_sequence_but_not_end_inside_one(backend):
    policy = class_of(backend, "GaussianGRUPolicy")(BOX_SPEC, hidden_sizes=(), hidden_dim=2)
    algo = make(VPG, policy, sequence_length=4, discount=0, lr=0)
    for n in (1, 2, 3):
        metrics = learned(algo, episode([1] * n, [[0.0]] * n))
        assert_close(metrics["PolicyLoss"], -stats.norm.logpdf(0))
    with pytest.raises(ConfigError, match=r"6 steps.*sequence_length \(4\)"):
        algo.learn(episode([1] * 6, [[0.0]] * 6))


def test_a2c_refuses_n_steps_that_end_inside_a_sequence(backend):
    with pytest.raises(ConfigError, match=r"n_steps \(20\).*sequence_length \(16\)"):
        make(A2C, network(backend, "GaussianGRUPolicy"), n_steps=20)


def test_a_run_resumes_in_mid_episode_and_its_policy_loads(backend_name, tmp_path):
    config = {"n_envs": 2, "batch_size": 6, "sequence_length": 3, "update_epochs": 1}
    config |= {"lr": 0.01, "hidden_dim": 4, "eval_episodes": 0, "compile": False}
    options = {"backend": backend_name, "seed": 1, "config": config, "console": False}
    unbroken = train("ppo", "garage_lite/Recall-v0", steps=12, out=tmp_path / "a", **options)
    train("ppo", "garage_lite/Recall-v0", steps=6, out=tmp_path / "b", **options)
    resume(tmp_path / "b", steps=12, console=False)
    policy = load_policy(tmp_path / "b", "np")
    assert policy.memory_size == 4
    assert (policy.get_param_values() == unbroken.policy.get_param_values()).all()
