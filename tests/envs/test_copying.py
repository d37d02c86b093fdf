import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils import EzPickle

from garage_lite import spaces
from garage_lite.core import EnvError, StateError
from garage_lite.envs import GymEnv, copy_env, dump_env
from garage_lite.envs.wrappers import ClipReward, make_atari
from tests.envs.helpers import LockedWalk, Walk, assert_same_future, make, play, require, started

copiers = pytest.mark.parametrize(
    "copier", [copy_env, lambda env: pickle.loads(dump_env(env))], ids=["copy_env", "dump_env"]
)


def assert_alike_from_reset(env, twin):
    np.testing.assert_equal(twin.reset(seed=2)[0], env.reset(seed=2)[0])
    assert_same_future(env, twin, 20)


@copiers
@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Hopper-v5", "LunarLander-v3"])
def test_a_copy_keeps_changes(env_id, by_id, copier):
    env = started(require(env_id) if by_id else make(env_id))
    if env_id == "Hopper-v5":
        env.unwrapped.model.opt.gravity[2] = -3.0
    else:
        env.unwrapped.gravity *= 0.5
    assert_alike_from_reset(env, copier(env))


def test_a_bare_gymnasium_env_keeps_changes():
    env = make("Hopper-v5")
    env.unwrapped.model.body_mass[1] = 42
    assert copy_env(env).unwrapped.model.body_mass[1] == 42


@copiers
def test_a_copy_is_independent_and_needs_a_reset(copier):
    env, undisturbed = started(Walk()), started(Walk())
    twin = copier(env)
    with pytest.raises(EnvError, match="before reset"):
        twin.step(0)
    twin.reset(seed=9)
    play(twin, 5)
    assert_same_future(env, undisturbed)


class RemakableWalk(LockedWalk, EzPickle):
    def __init__(self):
        super().__init__()
        EzPickle.__init__(self)


@copiers
@pytest.mark.parametrize(
    "source",
    [
        lambda: LockedWalk,
        lambda: ClipReward(GymEnv(lambda: LockedWalk())),
        lambda: gymnasium.Wrapper(RemakableWalk()),
    ],
)
def test_an_env_whose_episode_cannot_be_saved_is_made_again(source, copier):
    env = started(source())
    assert_alike_from_reset(env, copier(env))


def test_each_env_of_a_factory_keeps_what_the_factory_gave_it():
    ports = itertools.count()

    def factory():
        env = Walk()
        env.port = next(ports)
        return env

    env = GymEnv(factory)
    assert [env.port, copy_env(env).port, copy_env(env).port] == [0, 1, 2]


@copiers
def test_an_env_that_cannot_be_copied_asks_for_a_factory(copier):
    with pytest.raises(StateError, match="pass a function that makes the env"):
        copier(GymEnv(LockedWalk()))


def test_an_atari_copy_keeps_its_space():
    env = started(make_atari(require("BreakoutNoFrameskip-v4")))
    twin = copy_env(env)
    assert isinstance(twin.observation_space, spaces.Image)
    assert twin.observation_space.stacked_frames == 4
    assert_alike_from_reset(env, twin)
