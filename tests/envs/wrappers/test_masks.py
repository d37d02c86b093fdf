import gymnasium
import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError
from garage_lite.envs import GymEnv
from garage_lite.envs.observation_check import ObservationCheck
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


@pytest.mark.parametrize(
    ("actions", "mask", "cause"),
    [
        (spaces.Discrete(2), [0, 0], "allows no action"),
        (spaces.Discrete(2), [1, 2], "holds 2"),
        (spaces.Discrete(2), [0, -np.inf], "holds -inf"),
        (spaces.Discrete(2), [1, np.nan], "holds nan"),
        (spaces.Discrete(2), ["a", "b"], "holds 'a'"),
        (spaces.MultiDiscrete([2, 3]), [1, 1, 0, 0, 0], "no choice for entry 1"),
        (spaces.MultiDiscrete([2, 3]), ([1, 1, 1], [1, 1]), r"lengths \[3, 2\]"),
        (spaces.MultiBinary(2), [0, 0, 1, 1], "no choice for entry 0"),
        (spaces.MultiBinary(4), np.ones((2, 4)), r"lengths \[4, 4\]"),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), r"6 entries, but has 3.*m != 1, m != 0"),
    ],
)
def test_a_mask_that_cannot_be_obeyed_is_refused_at_reset_and_step(actions, mask, cause):
    with pytest.raises(EnvError, match=cause):
        ObserveActionMask(Scripted(actions, {"action_mask": mask})).reset()
    env = ObserveActionMask(inner := Scripted(actions, {}))
    inner.step = lambda _: (1, 0.0, False, False, {"action_mask": mask})
    with pytest.raises(EnvError, match=cause):
        env.step(actions.sample())


@pytest.mark.parametrize("terminal", [False, True])
def test_nothing_need_be_legal_after_the_last_step(terminal):
    infos = {"action_mask": [1, 0]}, {"action_mask": [0, 0]}
    env = GymEnv(ObserveActionMask(Scripted(spaces.Discrete(2), *infos, terminal=terminal)))
    env.reset()
    assert env.step(0).observation["action_mask"].tolist() == [0, 0]


def test_the_advice_converts_gymnasiums_form_for_switches():
    m = np.int8([0, 1, 2])
    inner = Scripted(spaces.MultiBinary(3), {"action_mask": np.stack([m != 1, m != 0], -1)})
    assert ObserveActionMask(inner).reset()[0]["action_mask"].tolist() == [1, 0, 0, 1, 1, 1]


def test_the_method_of_sb3_contrib_gives_the_mask_through_wrappers():
    inner = Scripted(spaces.Discrete(2), {}, terminal=False)
    inner.action_masks = iter([[True, False], [False, True]]).__next__
    env = ObserveActionMask(gymnasium.Wrapper(inner))
    assert [seen[0]["action_mask"].tolist() for seen in (env.reset(), env.step(0))] == [
        [1, 0],
        [0, 1],
    ]


@pytest.mark.parametrize(("mask", "cause"), [([0, 0], "allows no action"), ([0.5, 1], "holds 0.5")])
def test_a_mask_in_the_observation_is_checked_too(mask, cause):
    inner = Scripted(spaces.Discrete(2), {})
    inner.observation_space = spaces.Dict(action_mask=spaces.Box(0, 1, (2,)))
    inner.reset = lambda: ({"action_mask": np.float32(mask)}, {})
    with pytest.raises(EnvError, match=f"reset gave an action_mask that {cause}"):
        GymEnv(inner).reset()
    check = ObservationCheck(inner.observation_space, inner.action_space)
    batch = {"action_mask": np.float32([[1, 0], [0, 0]])}
    check(batch, "It", (2,), np.array([True, False]))
    with pytest.raises(EnvError, match="allows no action"):
        check(batch, "It", (2,), np.array([False, True]))
