import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from garage_lite.core import ConfigError
from garage_lite.envs import (
    GarageEnv,
    GymEnv,
    VecMonitor,
    VecStandardizeObservation,
    VecStandardizeReward,
    VecStepInfo,
    make_vec_env,
)
from garage_lite.envs.wrappers import ClipReward, EpisodicLife
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import DummyDiscretePixelEnv


class Counting(gymnasium.Env):
    """Shows 1000 plus the step, and pays 2 a step. Three steps end terminally, two by time."""

    observation_space, action_space = Box(0, 2000, (1,)), Discrete(2)

    def __init__(self, length=3):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([1000]), {"time": 0}

    def step(self, action):
        self.time += 1
        is_over = self.time == self.length
        ends = is_over and self.length == 3, is_over and self.length != 3
        return np.float32([1000 + self.time]), 2.0, *ends, {"time": self.time}


@pytest.fixture(params=list(AutoresetMode))
def pair(request):
    return SyncVectorEnv([Counting, lambda: Counting(2)], autoreset_mode=request.param)


def run(env, n_steps):
    env.reset()
    return [env.step(np.zeros(env.num_envs, int)) for _ in range(n_steps)]


@pytest.mark.parametrize(
    "source",
    ["CartPole-v1", lambda: gymnasium.make("CartPole-v1"), lambda: GarageEnv("CartPole-v1")],
)
def test_env_i_is_seeded_with_seed_plus_i(source):
    env = make_vec_env(source, 2, seed=7)
    observations, _ = env.reset()
    expected = [gymnasium.make("CartPole-v1").reset(seed=seed)[0] for seed in (7, 8)]
    np.testing.assert_array_equal(observations, expected)
    assert not np.array_equal(env.reset()[0], expected)
    assert len(env.step(np.array([0, 1]))) == 5


def test_step_infos_in_every_reset_mode(pair):
    observations, _, infos = zip(*run(VecStepInfo(pair), 4), strict=True)
    longer, shorter = zip(*infos, strict=True)
    assert [(i.first, i.mid, i.last) for i in longer] == [
        (1, 0, 0),
        (0, 1, 0),
        (0, 0, 1),
        (1, 0, 0),
    ]
    assert [(i.done, i.terminal, i.time_limit) for i in (longer[2], shorter[1])] == [
        (1, 1, 0),
        (1, 0, 1),
    ]
    assert [i["time"] for i in shorter] == [1, 2, 1, 2]
    assert ("time" in shorter[0], "other" in shorter[0]) == (True, False)
    assert [i.last_observation for i in longer] == [None, None, 1003, None]
    assert [o[0, 0] for o in observations] == [1001, 1002, 1000, 1001]


def test_a_last_steps_info_has_the_last_observation(pair):
    _, (_, _, (unfinished, ended)) = run(VecStepInfo(pair), 2)
    assert ended["last_observation"] == ended.info["last_observation"] == [1002]
    assert "last_observation" not in unfinished


def test_a_reset_gives_step_infos_that_are_gymnasiums_infos_too(pair):
    _, infos = VecStepInfo(pair).reset()
    assert [(i.first, i.mid, i.done, i["time"]) for i in infos] == [(1, 0, 0, 0)] * 2
    assert (len(infos), infos[-1].first, copy.deepcopy(infos)[0].first) == (2, True, True)
    assert (infos["time"].tolist(), "time" in infos, infos.get("other")) == ([0, 0], True, None)
    assert isinstance(infos, dict)
    assert list(dict(infos)) == list(infos.keys()) == ["time", "_time"]


@pytest.mark.parametrize(
    ("env_id", "ending"), [("Pendulum-v1", "time_limit"), ("CartPole-v1", "terminal")]
)
def test_how_random_play_ends(env_id, ending):
    env = VecStepInfo(make_vec_env(env_id, 2, seed=0))
    env.reset()
    env.action_space.seed(0)
    ends = [i for _ in range(200) for i in env.step(env.action_space.sample())[2] if i.done]
    assert len(ends) >= 2
    assert all(getattr(info, ending) and info.terminal != info.time_limit for info in ends)


@pytest.mark.parametrize("is_scaled_inside", [False, True])
def test_the_monitor_reports_the_envs_own_returns(pair, is_scaled_inside):
    order = (VecStandardizeReward, VecMonitor)[:: 1 if is_scaled_inside else -1]
    env = order[1](order[0](pair))
    monitor = env if is_scaled_inside else env.env
    infos = [info for *_, row in run(VecStepInfo(env), 6) for info in row if info.done]
    assert [info["episode"] for info in infos[:2]] == [{"r": 4, "l": 2}, {"r": 6, "l": 3}]
    assert list(monitor.return_queue) == [4, 6, 4, 6, 4]
    assert list(monitor.length_queue) == [2, 3, 2, 3, 2]


def test_reset_steps_are_not_counted_as_steps():
    monitor = VecMonitor(SyncVectorEnv([Counting], autoreset_mode=AutoresetMode.NEXT_STEP))
    env = VecStandardizeReward(monitor)
    run(env, 11)
    assert (list(monitor.length_queue), env.statistics.count) == ([3, 3, 3], 9)


def test_the_monitor_reports_whole_games():
    env = VecMonitor(make_vec_env(lambda: ClipReward(EpisodicLife(DummyDiscretePixelEnv())), 1))
    n_ends = sum(terminals[0] for _, _, terminals, *_ in run(env, 3))
    assert (n_ends, list(env.length_queue)) == (3, [3])


def test_the_last_observation_is_standardised_like_the_others(pair):
    env = VecStandardizeObservation(pair, clip=1.5)
    run(VecStepInfo(env), 60)
    env.frozen, count = True, env.statistics.count
    # Each episode shows 0 to 3 or 0 to 2 above 1000, and 20 and 30 of them were played.
    assert env.statistics.mean == pytest.approx(1000 + (20 * 6 + 30 * 3) / 172)
    observations, _, infos = zip(*run(VecStepInfo(env), 3), strict=True)
    np.testing.assert_array_equal(infos[1][1].last_observation, observations[1][0])
    assert infos[2][0].last_observation == 1.5
    assert observations[0] in env.observation_space
    assert env.statistics.count == count


def test_an_evaluation_env_shares_the_statistics_and_leaves_them_alone():
    training = VecStandardizeObservation(make_vec_env(Counting, 2))
    evaluation = VecStandardizeObservation(
        make_vec_env(Counting, 1), statistics=training.statistics, frozen=True
    )
    run(training, 10)
    before = training.statistics.get_state()
    expected = (1001 - before["mean"]) / np.sqrt(before["var"])
    np.testing.assert_allclose(run(evaluation, 1)[0][0][0], expected, rtol=1e-5)
    assert training.statistics.count == before["count"]


def test_rewards_are_scaled_by_the_spread_of_each_episodes_return(pair):
    env = VecStandardizeReward(pair, clip=100, gamma=0.5)
    *_, (_, rewards, _) = run(VecStepInfo(env), 6)
    returns = [2, 3, 3.5] * 2 + [2, 3] * 3  # With a leak between episodes they would near 4.
    np.testing.assert_allclose(rewards, 2 / np.std(returns))

    frozen = VecStandardizeReward(
        make_vec_env(Counting, 1), 3, statistics=env.statistics, frozen=True
    )
    assert [step[1][0] for step in run(frozen, 4)] == [3] * 4
    assert env.statistics.count == 12


def test_a_sampler_takes_the_whole_stack(pair):
    env = VecStepInfo(VecStandardizeReward(VecStandardizeObservation(VecMonitor(pair))))
    sampler = LocalSampler(env)
    steps = sampler.obtain_steps(CategoricalMLPPolicy(sampler.spec), 12)
    assert steps.timesteps.T.tolist() == [[0, 1, 2] * 2, [0, 1] * 3]
    assert [score.value for score in sampler.take_scores()] == [4, 6, 4, 6, 4]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: VecMonitor(GymEnv("CartPole-v1")), "make_vec_env"),
        (lambda: make_vec_env(GymEnv("CartPole-v1"), 2), "function"),
        (lambda: make_vec_env("CartPole-v1", 0), "n must be"),
        (lambda: VecMonitor(VecStepInfo(make_vec_env(Counting, 1))), "outermost"),
        (lambda: VecStandardizeObservation(make_vec_env("FrozenLake-v1", 1)), "needs Box"),
        (lambda: VecStepInfo(gymnasium.make_vec("CartPole-v1", 2)), "SAME_STEP"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ConfigError, match=message):
        build()
