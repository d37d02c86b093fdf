import gymnasium
import numpy as np
import pytest

from garage_lite.compat.envs import GymEnv
from garage_lite.compat.envs.wrappers import (
    AtariEnv,
    FireReset,
    Grayscale,
    MaxAndSkip,
    PixelObservationWrapper,
    Resize,
    StackFrames,
)
from garage_lite.core import ConfigError
from garage_lite.envs import screen
from garage_lite.spaces import Box, Discrete, Image


class OldGame:
    """Speaks as old gym did. Its frames are red, and brighter by 50 at each step."""

    def __init__(self, n_actions=3):
        self.observation_space = Box(0, 255, (8, 12, 3), np.uint8)
        self.action_space = Discrete(n_actions)

    def reset(self):
        self.actions = []
        return self.frame()

    def step(self, action):
        self.actions.append(action)
        return self.frame(), 0.0, False, {}

    def frame(self):
        return np.full((8, 12, 3), (50 * len(self.actions) + 100, 0, 0), np.uint8)


class Game(OldGame):
    def reset(self, *, seed=None, options=None):
        return super().reset(), {}

    def step(self, action):
        return super().step(action)[0], 0.0, False, False, {}


@pytest.mark.parametrize(("game", "n_values"), [(OldGame, 4), (Game, 5)])
def test_frames_have_garages_shades_and_shapes(game, n_values):
    env = StackFrames(Resize(Grayscale(game()), 4, 6), 2)
    env.reset()
    values = env.step(0)
    assert (len(values), values[0].shape) == (n_values, (4, 6, 2))
    assert values[0][0, 0].tolist() == [21, 32]  # 0.2125 times 100 and 150.
    channels_first = GymEnv(StackFrames(Grayscale(game()), 3, 0), is_image=True)
    assert channels_first.observation_space == Image((3, 8, 12))
    with pytest.raises(ConfigError, match="Grayscale"):
        StackFrames(game(), 2)


def test_fire_reset_takes_a_second_action():
    env = FireReset(OldGame())
    assert (env.reset()[0, 0, 0], env.actions) == (200, [1, 2])
    with pytest.raises(ConfigError, match="action 2"):
        FireReset(OldGame(n_actions=2))


def test_atari_env_gives_arrays():
    game = OldGame()
    game.frame = lambda: [[1, 2]]
    env = AtariEnv(game)
    assert env.reset().shape == env.step(0)[0].shape == (1, 2)


def test_max_and_skip_on_a_made_game_equals_stepping_each_frame():
    env, plain = (gymnasium.make("ale_py:BreakoutNoFrameskip-v4") for _ in range(2))
    env = MaxAndSkip(env)
    env.reset(seed=0), plain.reset(seed=0)
    for action in [1, 2, 3] * 10:
        frames = [plain.step(action)[0] for _ in range(4)]
        np.testing.assert_array_equal(env.step(action)[0], np.maximum(*frames[2:]))


def test_pixels_are_what_the_env_would_draw(monkeypatch):
    monkeypatch.setattr(screen, "allow_drawing_without_screen", lambda: None)
    env = PixelObservationWrapper(gymnasium.make("CartPole-v1"))
    drawn = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    for each in (env, drawn):
        each.reset(seed=0)
    drawn.step(1)
    np.testing.assert_array_equal(env.step(1)[0], drawn.render())
    assert GymEnv(env, is_image=True).observation_space == Image((400, 600, 3))
    with pytest.raises(ConfigError, match="rgb_array"):
        PixelObservationWrapper(Game())
