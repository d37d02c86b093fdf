"""What an env gives is stored as it is, or refused with its cause."""

import copy

import gymnasium
import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.agents import RandomAgent
from garage_lite.core import EnvError, tree
from garage_lite.envs import GymEnv
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.wrappers import ClipReward, Grayscale, MaxAndSkip, StackFrames
from garage_lite.sampler import LocalSampler
from garage_lite.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

BYTES, FLOATS = Box(0, 255, (2,), np.uint8), Box(-1, 1, (2,))
LONGS, SHIFTED = Box(0, 9, (2,), np.int64), MultiDiscrete([2, 3], start=[-1, 5])

REFUSED = [
    (BYTES, np.float32([1, 0.5]), r"0\.5.*whole numbers.*float32"),
    (BYTES, [1, 0.5], r"0\.5.*whole numbers"),
    (BYTES, np.array([1, np.nan]), "nan.*whole numbers"),
    (BYTES, np.array([1, np.inf]), "inf.*0 to 255"),
    (BYTES, np.array([1, 300]), "300.*0 to 255.*wider dtype"),
    (BYTES, np.int8([1, -1]), "-1.*0 to 255"),
    (BYTES, (1, 256.0), "256.*0 to 255"),
    (Box(0, 9, (), np.int32), 2**40, f"{2**40}.*int32"),
    (LONGS, [1, 2**70], f"{2**70}.*int64"),
    (LONGS, [0.5, 2**70], r"0\.5.*whole numbers"),
    (LONGS, np.uint64([1, 2**63]), f"{2**63}.*int64"),
    (LONGS, np.array([1, 2.0**63]), r"e\+18.*int64"),
    (Box(0, 1, (2,), bool), [0, 2], "2.*0 to 1"),
    (FLOATS, np.array([0, 1j]), "1j.*complex"),
    (FLOATS, np.array([np.nan, -1e39]), r"-1e\+39.*infinite.*float32"),
    (FLOATS, np.array([0, 1e300]), r"1e\+300.*infinite"),
    (FLOATS, [0, 10**40], "0000.*infinite"),
    (Box(-1, 1, (2,), np.float16), np.array([0, 70_000]), "70000.*float16"),
    (FLOATS, ["0", "1"], "'0'.*real numbers"),
    (FLOATS, [0.0, None], "None.*real numbers"),
    (MultiBinary(2), np.int8([0, 2]), "2.*0 and 1"),
    (MultiBinary(2), np.int8([0, -1]), "-1.*0 and 1"),
    (Discrete(3), np.int64(3), "3.*0 to 2"),
    (Discrete(3), np.array(-1), "-1.*0 to 2"),
    (Discrete(3), 1.5, r"1\.5.*whole numbers"),
    (Discrete(3, start=5), 4, "4.*5 to 7"),
    (SHIFTED, np.array([1, 5]), "value 1,.*start"),
    (SHIFTED, [0.0, 4.0], r"value 4\.0,.*start"),
    (MultiDiscrete([2] * 40), np.arange(40), "value 2,"),
    (Dict(a=Tuple([FLOATS, BYTES])), {"a": ([0, 0], [0, 300])}, r"\['a'\]\[1\].*300"),
]
HARMLESS = [
    (FLOATS, np.array([0.1, 1e-60])),
    (FLOATS, np.array([3e38, -3e38])),
    (FLOATS, np.array([np.inf, np.nan])),
    (FLOATS, [5, 2**70]),
    (FLOATS, np.array([0.5, 1], object)),
    (BYTES, np.array([0.0, 255.0])),
    (BYTES, [0, 255]),
    (BYTES, np.array([True, False])),
    (LONGS, [-(2**63), 2**63 - 1]),
    (MultiBinary(2), [True, 0.0]),
    (Discrete(3, start=5), 7.0),
    (Discrete(2), True),
    (Discrete(3, start=-1), np.int8(-1)),
    (SHIFTED, np.int8([-1, 7])),
    (SHIFTED, [0.0, 5.0]),
]


class Shows(gymnasium.Env):
    """Gives its observations in turn, the first at reset."""

    action_space = Discrete(2)

    def __init__(self, space, *observations, infos=({}, {})):
        self.observation_space, self.observations, self.infos = space, observations, infos

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observations[0], self.infos[0]

    def step(self, action):
        self.time += 1
        is_last = self.time == len(self.observations) - 1
        return self.observations[self.time], 0.0, is_last, False, self.infos[1]


@pytest.mark.parametrize(("space", "value", "cause"), REFUSED)
def test_a_value_that_would_change_is_refused_at_reset_and_at_any_step(space, value, cause):
    with pytest.raises(EnvError, match=f"reset gave.*{cause}"):
        GymEnv(Shows(space, value)).reset()
    env = GymEnv(Shows(space, space.sample(), space.sample(), value))
    env.reset()
    env.step(0)
    with pytest.raises(EnvError, match=f"step gave.*{cause}"):
        env.step(0)


@pytest.mark.parametrize(("space", "value", "cause"), REFUSED[:-1])
def test_it_is_refused_in_a_batch(space, value, cause):
    with pytest.raises(EnvError, match=cause):
        ObservationCheck(space)(np.array([value] * 3), "The vector env", (3,))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("space", "value"), HARMLESS)
def test_a_harmless_value_passes_as_it_is(space, value):
    env = GymEnv(Shows(space, value, value))
    assert env.reset()[0] is value
    assert env.step(0).observation is value
    ObservationCheck(space)(np.array([value] * 3), "The vector env", (3,))


def test_tensors_are_checked(backend):
    GymEnv(Shows(BYTES, backend.tensor(np.float32([1, 255])))).reset()
    with pytest.raises(EnvError, match=r"0\.5.*whole numbers"):
        GymEnv(Shows(BYTES, backend.tensor(np.float32([1, 0.5])))).reset()


@pytest.mark.parametrize("wrap", [Grayscale, lambda env: StackFrames(env, 2)])
def test_a_wrapper_does_not_hide_a_value_by_cutting_it(wrap):
    space = Box(0, 255, (5, 5, 3), np.uint8)
    env = wrap(Shows(space, np.ones(space.shape), np.full(space.shape, 0.5)))
    env.reset()
    with pytest.raises(EnvError, match=r"The env inside .*0\.5"):
        env.step(0)


def test_an_agent_refuses_what_it_would_cut():
    agent = RandomAgent(EnvSpec(BYTES, Discrete(2)))
    agent.step([0.0, 255.0], agent.act([0.0, 255.0]), 0, [1, 2], False)
    with pytest.raises(EnvError, match=r"argument obs.*0\.5"):
        agent.act([0.5, 1])
    with pytest.raises(EnvError, match=r"argument next_obs.*300"):
        agent.step([0, 0], 0, 0, [300, 0], False)


@pytest.mark.parametrize("wrap", [lambda env: env, ClipReward])
@pytest.mark.parametrize("space", [FLOATS, Discrete(2), Tuple([Discrete(2)] * 2), Dict(a=BYTES)])
@pytest.mark.parametrize(("info", "named"), [(None, "None"), ([], r"\[\]"), (0, "0")])
def test_an_info_must_be_a_dict(wrap, space, info, named):
    seen = space.sample()
    with pytest.raises(EnvError, match=f"reset gave {named} as its info"):
        GymEnv(wrap(Shows(space, seen, infos=(info, {})))).reset()
    env = GymEnv(wrap(Shows(space, seen, seen, infos=({}, info))))
    env.reset()
    with pytest.raises(EnvError, match=f"step gave {named} as its info"):
        env.step(0)


@pytest.mark.parametrize(
    ("space", "pair"),
    [(FLOATS, (0.0, 1.0)), (Tuple([FLOATS, Discrete(2)]), (np.zeros(2, np.float32), 1))],
)
def test_an_old_envs_pair_is_its_observation(space, pair):
    old = Shows(space)
    old.reset = lambda: pair
    assert GymEnv(old).reset() == (pair, {})


class Scribbles(gymnasium.Env):
    """Notes each action, and then overwrites it."""

    observation_space = FLOATS

    def __init__(self, actions):
        self.action_space, self.got = actions, []

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.got.append(copy.deepcopy(action))
        for leaf in tree.leaves(action):
            if isinstance(leaf, np.ndarray):
                leaf[...] = 9
        if isinstance(action, dict | list):
            action.clear()
        return np.zeros(2, np.float32), 0.0, False, False, {}


class Always:
    def __init__(self, action):
        self.action = action

    def get_action(self, observation):
        return self.action, {}


ACTIONS = [
    (FLOATS, np.float32([0.5, -1])),
    (FLOATS, [0.5, -1]),
    (Discrete(3), np.array(2)),
    (SHIFTED, np.array([0, 6])),
    (MultiBinary(2), np.int8([0, 1])),
    (Dict(a=Tuple([MultiBinary(2), Discrete(2)])), {"a": (np.int8([0, 1]), 1)}),
]


@pytest.mark.parametrize(("space", "action"), ACTIONS)
def test_an_env_cannot_change_the_action_of_a_step(space, action):
    inner, given = Scribbles(space), copy.deepcopy(action)
    for env in (GymEnv(inner), GymEnv(MaxAndSkip(inner, 3))):
        env.reset()
        assert tree.equal(env.step(given).action, action)
    assert tree.equal(inner.got, [action] * 4)


@pytest.mark.parametrize(("space", "action"), ACTIONS)
def test_an_env_cannot_change_the_actions_of_a_batch(space, action):
    with LocalSampler(GymEnv(Scribbles(space), max_episode_length=3)) as sampler:
        steps = sampler.obtain_steps(Always(action), 3)
        episodes = sampler.obtain_episodes(Always(action), 3)
    assert tree.equal(tree.merge_leading(steps.actions), space.batch([action] * 3))
    assert tree.equal(episodes.actions, space.batch([action] * 3))
