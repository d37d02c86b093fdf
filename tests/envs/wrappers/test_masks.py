import gymnasium
import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError
from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import ObserveActionMask


class Scripted(gymnasium.Env):
    """One step long, with the given infos."""

    observation_space = spaces.Discrete(2)

    def __init__(self, actions, first, last=None, terminal=True):
        self.action_space, self.infos, self.terminal = actions, (first, last or {}), terminal

    def reset(self, *, seed=None, options=None):
        return 0, self.infos[0]

    def step(self, action):
        return 1, 0.0, self.terminal, not self.terminal, self.infos[1]


@pytest.mark.parametrize(
    ("actions", "mask"),
    [
        (spaces.Discrete(4), np.array([True, False, False, True])),
        (spaces.Discrete(4), [1.0, 0, 0, 1]),
        (spaces.MultiDiscrete([1, 3]), (np.int8([1]), np.int8([0, 0, 1]))),
        (spaces.MultiDiscrete([[1], [3]]), ((np.int8([1]),), (np.int8([0, 0, 1]),))),
    ],
)
def test_the_mask_joins_the_observation(actions, mask):
    env = ObserveActionMask(Scripted(actions, {"action_mask": mask}, {"action_mask": mask}))
    for i, observation in enumerate([env.reset()[0], env.step(0)[0]]):
        assert env.observation_space.contains(observation)
        assert observation["observation"] == i
        assert observation["action_mask"].tolist() == [1, 0, 0, 1]


def test_only_a_terminal_step_may_lack_the_mask():
    def last_observation(terminal):
        inner = Scripted(spaces.Discrete(2), {"action_mask": [1, 0]}, terminal=terminal)
        env = ObserveActionMask(inner)
        env.reset()
        return env.step(0)[0]

    assert last_observation(True)["action_mask"].tolist() == [1, 1]
    with pytest.raises(EnvError, match=r"2 entries.*has 0"):
        last_observation(False)


@pytest.mark.parametrize("info", [{}, {"action_mask": None}, {"action_mask": [1, 1, 1]}])
def test_a_missing_or_misshapen_mask_is_an_error(info):
    with pytest.raises(EnvError, match="must have 2 entries"):
        ObserveActionMask(Scripted(spaces.Discrete(2), info)).reset()


def test_it_needs_discrete_actions():
    with pytest.raises(ConfigError, match="Discrete or MultiDiscrete"):
        ObserveActionMask(GymEnv("Pendulum-v1"))


def test_it_keeps_the_spec_of_a_gym_env():
    inner = Scripted(spaces.Discrete(2), {})
    inner.observation_space = spaces.Box(0, 255, (5, 5, 3), np.uint8)
    spec = ObserveActionMask(GymEnv(inner, is_image=True, max_episode_length=7)).spec
    assert isinstance(spec.observation_space["observation"], spaces.Image)
    assert spec.max_episode_length == 7
