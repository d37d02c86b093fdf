import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_array_equal, assert_equal

from garage_lite.envs import BitFlippingEnv, RecallEnv

IDS = ["garage_lite/Recall-v0", "garage_lite/BitFlipping-v0"]


@pytest.mark.parametrize("env_id", IDS)
def test_it_passes_gymnasiums_checks_and_copies_in_mid_episode(env_id):
    env = gymnasium.make(env_id).unwrapped
    check_env(env, skip_render_check=True)
    env.reset(seed=1)
    env.step(1)
    twin = copy.deepcopy(env)
    assert_equal(*([*map(each.step, [0, 1, 2, 3, 0, 1, 2]), each.reset()] for each in (env, twin)))


def test_recall_shows_the_cue_once_and_pays_for_naming_it_last():
    env, cues = RecallEnv(n_cues=2, length=3), set()
    for seed in range(8):
        first, _ = env.reset(seed=seed)
        cue, answer = first.argmax(), seed % 2
        observations, rewards, terminals, *_ = zip(*map(env.step, [cue, cue, answer]), strict=True)
        assert_array_equal([first, *observations[:2]], [np.eye(3)[cue], [0, 0, 0], [0, 0, 1]])
        assert rewards == (0, 0, answer == cue)
        assert terminals == (False, False, True)
        cues.add(cue)
    assert cues == {0, 1}


@pytest.mark.parametrize("seed", range(8))
def test_flipping_the_wrong_bits_reaches_the_goal(seed):
    env = BitFlippingEnv(n_bits=2)
    seen, _ = env.reset(seed=seed)
    *before, last = map(env.step, np.flatnonzero(seen["achieved_goal"] != seen["desired_goal"]))
    assert all(step[1:4] == (-1, False, False) for step in before)
    assert last[1:] == (0, True, False, {"is_success": True})
    assert_array_equal(last[0]["achieved_goal"], seen["desired_goal"])


def test_bit_flipping_runs_out_of_time():
    env = BitFlippingEnv(n_bits=15)
    env.reset(seed=0)
    assert [env.step(0)[1:4] for _ in range(15)] == [(-1, False, t == 14) for t in range(15)]


def test_rewards_and_terminals_are_computed_for_batches():
    env, goals = BitFlippingEnv(n_bits=2), (np.eye(2), np.array([[1, 0], [1, 1]]))
    assert_array_equal(env.compute_reward(*goals, {}), [0, -1])
    assert_array_equal(env.compute_terminated(*goals, {}), [True, False])
