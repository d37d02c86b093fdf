"""What holds for every wrapper."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from garage_lite import EnvStep
from garage_lite.envs import GarageEnv, GymEnv, normalize, wrappers
from garage_lite.spaces import Box
from tests.envs.helpers import Counter, assert_same_future, started


class Game(Counter):
    def __init__(self):
        super().__init__((6, 8, 3), length=9, cut_off=True)
        self.ale = self

    def lives(self):
        return 3


def resize(env):
    pytest.importorskip("cv2")
    return wrappers.Resize(env, width=4, height=3)


WRAPPERS = {
    "Noop": lambda env: wrappers.Noop(env, noop_max=2),
    "FireReset": wrappers.FireReset,
    "TransposeImage": wrappers.TransposeImage,
    "MaxAndSkip": lambda env: wrappers.MaxAndSkip(env, skip=2),
    "EpisodicLife": wrappers.EpisodicLife,
    "ClipReward": wrappers.ClipReward,
    "Grayscale": wrappers.Grayscale,
    "Resize": resize,
    "StackFrames": lambda env: wrappers.StackFrames(env, n_frames=2),
    "ClipAction": wrappers.ClipAction,
    "normalize": lambda env: normalize(env, normalize_obs=True, update_statistics=False),
}


@pytest.fixture(params=WRAPPERS)
def wrap(request):
    """Builds the wrapper around a game, with an adapter in between if one is given."""

    def build(adapter=lambda env: env):
        game = Game()
        if request.param == "ClipAction":
            game.action_space = Box(-1, 1, ())
        inner = adapter(game)
        env = WRAPPERS[request.param](inner)
        assert env.env is inner
        assert env.unwrapped is game
        return env

    return build


def test_it_speaks_gymnasium_over_gymnasium(wrap):
    env = wrap()
    observation, _ = env.reset()
    assert observation in env.observation_space
    while not (result := env.step(0))[3]:
        assert result[0] in env.observation_space
    assert result[2:4] == (False, True)


def test_it_speaks_the_old_protocol_over_the_old_protocol(wrap):
    env = wrap(GarageEnv)
    assert env.reset() in env.spec.observation_space
    while not (result := env.step(0))[2]:
        assert len(result) == 4
    assert result[3]["TimeLimit.truncated"]


def test_it_gives_env_steps_over_a_gym_env(wrap):
    env = wrap(GymEnv)
    for _ in range(2):
        assert env.reset()[0] in env.spec.observation_space
        steps = [env.step(0)]
        while not steps[-1].last:
            steps.append(env.step(0))
        assert all(isinstance(step, EnvStep) and step.env_spec == env.spec for step in steps)
        assert (steps[0].first, steps[1].mid, steps[-1].timeout) == (True, True, True)
    assert not hasattr(env, "step_values")


def test_gymnasium_takes_it(wrap):
    vector = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.wrappers.TimeLimit(wrap(), 1)] * 2)
    vector.reset(seed=0)
    observations, _, _, timeouts, _ = vector.step(vector.action_space.sample())
    assert observations in vector.observation_space
    assert timeouts.all()


def test_gymnasiums_checker_passes_a_stack_of_them():
    env = gymnasium.make("CartPole-v1").unwrapped
    env = wrappers.StackFrames(wrappers.ClipReward(wrappers.Noop(env, 2)), 2)
    with pytest.warns(UserWarning, match="unwrapped|infinity"):
        check_env(env, skip_render_check=True)


def test_attributes_are_forwarded(wrap):
    env = wrap(gymnasium.Wrapper)
    gymnasium.Wrapper(env).set_wrapper_attr("length", 4)
    assert env.length == env.unwrapped.length == env.get_wrapper_attr("length") == 4
    assert env.np_random is env.unwrapped.np_random
    assert not hasattr(env, "no_such_thing")


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_takes_the_same_steps(wrap, copier):
    env = started(wrap(), 2)
    assert_same_future(env, copier(env), 20)


@pytest.mark.parametrize(
    "name", ["TransposeImage", "MaxAndSkip", "Grayscale", "Resize", "StackFrames", "normalize"]
)
def test_observations_are_not_changed_later(name):
    env = WRAPPERS[name](Game())
    observations, copies = [], []
    for i in range(7):
        observations.append(env.step(0)[0] if i % 4 else env.reset()[0])
        copies.append(observations[-1].copy())
    np.testing.assert_equal(observations, copies)
