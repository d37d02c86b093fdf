import copy

import numpy as np
import pytest

from garage_lite.core import ConfigError, set_seed
from garage_lite.envs import PointEnv, TfEnv, normalize


def test_the_point_moves_a_bounded_way_and_pays_its_distance():
    env = PointEnv(goal=(0.1, -0.5))
    env.reset()
    step = env.step(np.array([5.0, -0.05]))
    assert step.observation == pytest.approx([0.1, -0.05, 0.45])
    assert step.reward == pytest.approx(-0.45)
    assert step.observation in env.observation_space


@pytest.mark.parametrize("never_done", [False, True])
def test_reaching_the_goal(never_done):
    env = PointEnv((0.2, 0), done_bonus=3, never_done=never_done)
    env.reset()
    step = env.step([0.1, 0])
    assert (step.terminal, step.env_info["success"]) == (not never_done, True)
    assert step.reward == pytest.approx(2.9)


def test_the_point_stays_in_its_arena():
    env = TfEnv(normalize(PointEnv((0.25, 0.25), arena_size=0.25, max_episode_length=4)))
    env.reset()
    *_, (observation, _, done, _) = [env.step(-np.ones(2)) for _ in range(4)]
    assert (observation[:2].tolist(), done) == ([-0.25, -0.25], True)


def test_tasks_are_seeded_and_survive_a_copy():
    set_seed(0)
    env = PointEnv()
    tasks = env.sample_tasks(3)
    set_seed(0)
    np.testing.assert_equal(PointEnv().sample_tasks(3), tasks)
    env.set_task(tasks[1])
    assert copy.deepcopy(env).reset()[0][2] == pytest.approx(np.linalg.norm(tasks[1]["goal"]))


@pytest.mark.parametrize("goal", [(9, 0), (1, 1, 1), (np.nan, 0)])
def test_a_goal_must_lie_in_the_arena(goal):
    with pytest.raises(ConfigError, match="goal"):
        PointEnv(goal)
