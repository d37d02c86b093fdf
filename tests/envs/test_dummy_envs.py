import numpy as np

from garage_lite.spaces import Box, Discrete
from garage_lite.testing import DummyDiscretePixelEnv


def test_frames():
    env = DummyDiscretePixelEnv()
    assert env.observation_space == Box(0, 255, (100, 100, 3), np.uint8)
    assert env.action_space == Discrete(5)
    assert env.get_action_meanings()[:2] == ["NOOP", "FIRE"]
    frames = [env.reset(), env.step(1)[0], env.step(0)[0]]
    assert [np.unique(frame).tolist() for frame in frames] == [[1], [2], list(range(256))]
    assert all(frame in env.observation_space for frame in frames)
    assert np.unique(DummyDiscretePixelEnv(random=False).step(3)[0]).tolist() == [4]


def test_a_life_is_lost_each_step():
    env = DummyDiscretePixelEnv()
    env.reset()
    results = [env.step(0)[1:] for _ in range(5)]
    assert results == [(0, lives == 0, {"ale.lives": lives}) for lives in (4, 3, 2, 1, 0)]
    assert env.step_called == 5
    env.reset()
    assert (env.step_called, env.unwrapped.ale.lives()) == (0, 5)


def test_fire_after_action_two_ends_the_game_even_across_a_reset():
    env = DummyDiscretePixelEnv()
    env.reset()
    assert [env.step(action)[2] for action in (1, 2)] == [False, False]
    env.reset()
    assert env.step(1)[2]
