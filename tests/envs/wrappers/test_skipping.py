import gymnasium

from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import MaxAndSkip, Noop
from tests.envs.helpers import Counter, assert_same_future, make, started


class Flicker(Counter):
    """Lights one pixel after another."""

    def step(self, action):
        _, *rest = super().step(action)
        self.frame[...] = 0
        self.frame[len(self.actions) - 1] = 9
        return self.frame, *rest


def test_it_repeats_the_action_and_pools_the_last_two_frames():
    env = MaxAndSkip(Flicker((6,), length=6), skip=4)
    env.reset()
    observation, reward, terminal, _, _ = env.step(2)
    assert (observation.tolist(), reward, terminal) == ([0, 0, 9, 9, 0, 0], 10, False)
    observation, reward, terminal, _, _ = env.step(1)
    assert (observation.tolist(), reward, terminal) == ([0, 0, 0, 0, 0, 9], 11, True)
    assert env.actions == [2, 2, 2, 2, 1, 1]


def test_the_time_limit_counts_the_longer_steps():
    assert MaxAndSkip(GymEnv(Counter(), max_episode_length=9), 4).spec.max_episode_length == 3


def test_skipping_atari_frames_unseen_changes_nothing():
    def game():
        return make("ALE/Breakout-v5", frameskip=1, max_num_frames_per_episode=301).unwrapped

    direct = started(MaxAndSkip(Noop(game())))
    frame_by_frame = started(MaxAndSkip(Noop(gymnasium.Wrapper(game()))))
    assert_same_future(direct, frame_by_frame, 250)
