import numpy as np
import pytest

from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.envs.scores import GAME_CONTINUES, RAW_RETURN
from garage_lite.envs.wrappers import is_atari, make_atari
from garage_lite.spaces import Image

pytest.importorskip("ale_py")
pytest.importorskip("cv2")


@pytest.mark.parametrize(
    ("env_id", "stickiness"),
    [("ALE/Breakout-v5", 0.25), ("BreakoutNoFrameskip-v4", 0), ("Freeway-v4", 0)],
)
def test_every_kind_of_id_gives_four_frames_a_step(env_id, stickiness):
    env = make_atari(env_id)
    space = env.observation_space
    assert space == Image((84, 84, 4))
    assert (space.image_format, space.stacked_frames) == ("NHWC", 4)
    assert env.unwrapped.ale.getFloat("repeat_action_probability") == stickiness
    observation, info = env.reset(seed=0)
    for _ in range(5):
        previous, frame_number = observation, info["episode_frame_number"]
        observation, _, _, _, info = env.step(2)
        assert info["episode_frame_number"] == frame_number + 4
        assert observation in space
        np.testing.assert_equal(observation[..., :3], previous[..., 1:])
    assert np.any(observation[..., 3] != observation[..., 0])


def test_the_reported_score_is_that_of_the_whole_game():
    def play_game(**settings):
        env = GymEnv(make_atari("SpaceInvadersNoFrameskip-v4", fire_reset=False, **settings))
        env.reset(seed=0)
        total, lives = 0.0, 0
        while True:
            step = env.step(0 if lives else 1)
            total += step.reward
            if step.last and not step.env_info.get(GAME_CONTINUES):
                return total, lives + 1, step.env_info
            if step.last:
                lives += 1
                env.reset()

    clipped, n_episodes, info = play_game()
    assert n_episodes == 3
    assert info["lives"] == 0
    assert info[RAW_RETURN] == play_game(clip_reward=False)[0] > clipped > 0


def test_only_atari_ids_are_taken():
    assert is_atari("ALE/Pong-v5")
    assert is_atari("ale_py:PongNoFrameskip-v4")
    assert not any(is_atari(other) for other in ("CartPole-v1", "Pongg-v4", GymEnv))
    with pytest.raises(ConfigError, match="not an Atari game"):
        make_atari("CartPole-v1")
    with pytest.raises(ConfigError, match="Did you mean 'ALE/Pong-v5'"):
        make_atari("Pong-v5")
    with pytest.raises(ConfigError, match="frameskip"):
        make_atari("ALE/Pong-v5", frameskip=2)
