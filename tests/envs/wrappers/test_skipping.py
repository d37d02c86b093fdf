import gymnasium
import pytest

from garage_lite.core import ConfigError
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


@pytest.mark.parametrize(
    ("n_pooled", "first", "last"),
    [(1, [3], [6]), (3, [1, 2, 3], [5, 6]), (4, [0, 1, 2, 3], [4, 5, 6])],
)
def test_it_pools_as_many_frames_as_asked(n_pooled, first, last):
    env = MaxAndSkip(Flicker((7,), length=7), skip=4, n_pooled=n_pooled)
    env.reset()
    assert [env.step(0)[0].nonzero()[0].tolist() for _ in range(2)] == [first, last]
    with pytest.raises(ConfigError, match=r"n_pooled \(5\) exceeds skip \(4\)"):
        MaxAndSkip(Counter(), n_pooled=5)


def test_the_time_limit_counts_the_longer_steps():
    assert MaxAndSkip(GymEnv(Counter(), max_episode_length=9), 4).spec.max_episode_length == 3


@pytest.mark.parametrize("n_pooled", [2, 3])
def test_skipping_atari_frames_unseen_changes_nothing(n_pooled):
    def game():
        return make("ALE/Breakout-v5", frameskip=1, max_num_frames_per_episode=301).unwrapped

    direct = started(MaxAndSkip(Noop(game()), n_pooled=n_pooled))
    frame_by_frame = started(MaxAndSkip(Noop(gymnasium.Wrapper(game())), n_pooled=n_pooled))
    assert_same_future(direct, frame_by_frame, 250)
