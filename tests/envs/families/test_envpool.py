import functools
import json

import numpy as np
import pytest
from gymnasium.wrappers import vector

import garage_lite
from garage_lite.core import ConfigError, Score
from garage_lite.envs import GymEnv, copy_env
from garage_lite.envs.vector import pool
from garage_lite.experiment import evaluate
from garage_lite.recipes import EnvMaker
from garage_lite.sampler import LocalSampler
from tests.envs.families.killing import check_killed_run_resumes
from tests.sampler.helpers import Constant, assert_same
from tests.sampler.test_vector_state import assert_resumes, normalized

pytestmark = pytest.mark.families


def named(task, num_envs=2, **arguments):
    return EnvMaker(f"envpool/{task}", env_kwargs={"num_envs": num_envs, **arguments})


def own(task, num_envs=2, **arguments):
    import envpool

    return envpool.make_gymnasium(task, num_envs=num_envs, **arguments)


@pytest.fixture
def short_lived_pools(monkeypatch):
    monkeypatch.setattr(pool, "_CALLS_PER_POOL", 7)


CARTPOLES = {
    "id": named("CartPole-v1", 3),
    "function": functools.partial(own, "CartPole-v1", 3),
    "wrapped": lambda: vector.RecordEpisodeStatistics(own("CartPole-v1", 3)),
    "single": "envpool/CartPole-v1",
}


@pytest.mark.usefixtures("short_lived_pools")
@pytest.mark.parametrize("kind", CARTPOLES)
def test_each_transition_follows_the_physics(kind):
    with LocalSampler(CARTPOLES[kind], n_envs=3) as sampler:
        steps, scores = sampler.obtain_steps(Constant(1), 600), sampler.take_scores()
    assert sampler.spec.max_episode_length == 500
    assert len(scores) > 50
    assert all(8 <= score.value == score.length <= 11 for score in scores)
    before, after = steps.observations, steps.next_observations
    np.testing.assert_allclose(after[..., 0], before[..., 0] + 0.02 * before[..., 1], atol=1e-6)
    np.testing.assert_array_equal(steps.terminals, np.abs(after[..., 2]) > np.radians(12))
    goes_on = ~steps.ends[:-1]
    np.testing.assert_array_equal(before[1:][goes_on], after[:-1][goes_on])
    starts = before[steps.timesteps == 0]
    assert len(np.unique(starts, axis=0)) == len(starts)


def test_a_time_limit_is_no_terminal():
    steps = LocalSampler(named("CartPole-v1", max_episode_steps=4)).obtain_steps(Constant(), 16)
    np.testing.assert_array_equal(steps.timeouts, steps.timesteps == 3)
    assert not steps.terminals.any()


@pytest.mark.parametrize("kind", CARTPOLES)
def test_the_samplers_seed_decides(kind):
    def starts(seed):
        sampler = LocalSampler(CARTPOLES[kind], n_envs=3, seed=seed)
        return set(sampler.obtain_steps(Constant(), 3).observations.ravel().tolist())

    assert starts(1) == starts(1)
    assert starts(1).isdisjoint(starts(2))


@pytest.mark.usefixtures("short_lived_pools")
@pytest.mark.parametrize(
    "make",
    [
        *CARTPOLES.values(),
        lambda: normalized(named("CartPole-v1")()),
        named("Hopper-v4"),
        named("LunarLander-v3", max_episode_steps=25),
    ],
)
def test_it_resumes_exactly(make):
    assert_resumes(make, [1, 3, 8], 20)


@pytest.mark.usefixtures("short_lived_pools")
def test_a_state_does_not_grow_with_the_run():
    env = named("CartPole-v1")()
    LocalSampler(env).obtain_steps(Constant(1), 2000)
    assert sum(len(each["envs"]) for each in env.get_state()["pools"]) < 100


def test_a_replay_that_leads_elsewhere_is_reported():
    sampler = LocalSampler(named("HalfCheetah-v4"))
    sampler.obtain_steps(Constant(np.ones(6)), 4)
    with pytest.warns(UserWarning, match="new episodes.*led elsewhere"):
        LocalSampler(named("HalfCheetah-v4", frame_skip=3)).set_state(sampler.get_state())


def test_atari_learns_from_lives_and_scores_whole_games():
    make = named("SpaceInvaders-v5", 1)
    sampler = LocalSampler(make, seed=1)
    steps = sampler.obtain_steps(Constant(1), 800, infos=["reward", "lives"])
    (score, *_), ends = sampler.take_scores(), np.flatnonzero(steps.terminals)
    assert steps.observations.shape[2:] == (4, 84, 84)
    assert steps.env_infos["lives"][ends[:3], 0].tolist() == [2, 1, 0]
    assert set(steps.rewards.ravel()) == {0, 1}
    assert score == Score(steps.env_infos["reward"][: ends[2] + 1].sum(), ends[2] + 1)
    assert score.value >= 5 * steps.rewards[: ends[2] + 1].sum()

    resumed = LocalSampler(make)
    resumed.set_state(sampler.get_state())
    assert_same(*(each.obtain_steps(Constant(2), 20) for each in (sampler, resumed)))


def test_one_env_is_a_plain_env_with_true_bounds():
    env = GymEnv("envpool/LunarLander-v3")
    assert np.isneginf(env.observation_space.low).all()
    env.reset(seed=0)
    assert len(evaluate(Constant(), copy_env(env), 2)) == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (named("CartPol-v1"), "envpool/CartPole-v1"),
        (named("Pong-v5", frameskip=2), "frame_skip"),
        (named("CartPole-v1", seed=2), "run's seed"),
        (named("CartPole-v1", batch_size=1), "asynchronous"),
        (lambda: own("CartPole-v1", batch_size=1), "asynchronous"),
        (lambda: own("TicTacToe-v1"), "several players"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ConfigError, match=message):
        LocalSampler(make)


def test_a_run_on_a_users_pool_resumes_from_its_folder(tmp_path):
    def train(name, steps):
        config = {"batch_size": 16, "hidden_sizes": [4], "eval_episodes": 0, "lr": 1e-2}
        options = {"seed": 1, "config": config, "console": False, "out": tmp_path / name}
        return garage_lite.train("ppo", own("CartPole-v1"), steps=steps, **options)

    whole = train("whole", 48)
    train("parts", 16)
    resumed = garage_lite.resume(tmp_path / "parts", steps=48, console=False)
    np.testing.assert_equal(*(run.algo.policy.get_param_values() for run in (whole, resumed)))


def test_atari_gets_its_preset_and_a_cnn(tmp_path):
    config = {"n_envs": 2, "batch_size": 8, "minibatch_size": 8, "update_epochs": 1}
    options = {"steps": 8, "config": config, "console": False, "out": tmp_path}
    runner = garage_lite.train("ppo", "envpool/Pong-v5", **options)
    assert "CNN" in type(runner.algo.policy).__name__
    assert json.loads((tmp_path / "config.json").read_text())["normalize_rewards"] is False


def test_a_killed_run_resumes(tmp_path):
    check_killed_run_resumes(tmp_path, "ppo", "envpool/CartPole-v1", steps=192, batch_size=64)
    config = json.loads((tmp_path / "killed" / "config.json").read_text())
    assert (config["n_envs"], config["gae_lambda"]) == (8, 0.8)  # From CartPole's preset.
