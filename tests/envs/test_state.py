import copy
import pickle
import subprocess
import sys
import threading

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as theirs
from gymnasium.utils import EzPickle

from garage_lite import spaces
from garage_lite.core import StateError, tree
from garage_lite.envs import GarageEnv, GymEnv, PointEnv, normalize
from garage_lite.envs.wrappers import (
    ClipAction,
    ClipReward,
    EpisodicLife,
    FireReset,
    Grayscale,
    MaxAndSkip,
    Noop,
    StackFrames,
    make_atari,
)
from garage_lite.testing import DummyDiscretePixelEnv
from tests.envs.helpers import (
    LockedWalk,
    Old,
    Walk,
    assert_same_future,
    make,
    play,
    require,
    started,
)


def mixed_chain():
    env = theirs.NormalizeObservation(make("Pendulum-v1", max_episode_steps=25))
    env = theirs.TransformReward(StackFrames(env, 2), lambda reward: 2 * reward)
    env = normalize(ClipAction(env), normalize_obs=True, normalize_reward=True)
    return theirs.NormalizeReward(env)


def pixel_chain():
    env = FireReset(EpisodicLife(Noop(DummyDiscretePixelEnv(), 2)))
    return GarageEnv(StackFrames(Grayscale(ClipReward(env)), 3), is_image=True)


def short(env_id):
    return lambda: GymEnv(require(env_id), max_episode_length=25)


ENVS = {
    "CartPole": short("CartPole-v1"),
    "Pendulum": short("Pendulum-v1"),
    "Hopper": short("Hopper-v5"),
    "Ant": short("Ant-v5"),
    "LunarLander": lambda: GymEnv(require("LunarLander-v3")),
    "BipedalWalker": short("BipedalWalker-v3"),
    "wrapped Ant": lambda: GymEnv(normalize(make("Ant-v5", max_episode_steps=25))),
    "sticky LunarLander": lambda: GymEnv(theirs.StickyAction(make("LunarLander-v3"), 0.3)),
    "Breakout": lambda: GymEnv(make_atari(require("ALE/Breakout-v5"))),
    "factory": lambda: GymEnv(lambda: MaxAndSkip(Walk(), 2)),
    "old": lambda: GymEnv(Old(Walk())),
    "mixed chain": lambda: GymEnv(mixed_chain()),
    "pixel chain": lambda: GymEnv(pixel_chain()),
    "point": lambda: PointEnv(max_episode_length=25),
}


def through_pickle(env):
    return pickle.loads(pickle.dumps(env))


@pytest.mark.parametrize("make_env", ENVS.values(), ids=ENVS)
def test_states_pickles_and_copies_continue_exactly(make_env):
    env, undisturbed, restored = make_env(), make_env(), make_env()
    for each in (env, undisturbed):
        each.reset(seed=1)
        play(each, 140, seed=1)
    state = env.get_state()
    twins = [restored, through_pickle(env), copy.deepcopy(env), env]
    future = play(undisturbed, 130)
    assert len(future) > 130, "The test must run through a reset."
    restored.set_state(state)
    for twin in twins:
        assert twin.spec == env.spec
        np.testing.assert_equal(play(twin, 130), future)
    env.set_state(state)
    np.testing.assert_equal(play(env, 130), future)
    for leaf in tree.leaves(state):
        assert isinstance(leaf, np.ndarray | bool | int | float | str)


def test_a_state_restores_in_a_new_process(tmp_path):
    code = """
import pickle
from garage_lite.envs import GymEnv
state, pickled = pickle.loads(open("saved", "rb").read())
fresh = GymEnv("CartPole-v1")
fresh.set_state(state)
print([env.step(1).observation.tolist() for env in (fresh, pickled)])
"""
    env = started("CartPole-v1", 3)
    (tmp_path / "saved").write_bytes(pickle.dumps((env.get_state(), env)))
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.strip() == str([env.step(1).observation.tolist()] * 2)


@pytest.mark.parametrize("name", ["CartPole", "Hopper", "LunarLander", "pixel chain"])
def test_an_env_that_was_never_reset_can_be_copied(name):
    env = ENVS[name]()
    twin = through_pickle(env)
    np.testing.assert_equal(twin.reset(seed=4), env.reset(seed=4))


@pytest.mark.parametrize("copier", [through_pickle, copy.deepcopy])
@pytest.mark.parametrize("adapter", [GymEnv, GarageEnv])
def test_copies_keep_their_arguments(adapter, copier):
    twin = copier(adapter(DummyDiscretePixelEnv(), is_image=True, max_episode_length=3))
    assert type(twin) is adapter
    assert isinstance(twin.observation_space, spaces.Image)
    assert twin.spec.max_episode_length == 3


def test_sticky_actions_survive_a_restore_at_any_step():
    env, twin = (
        started(make(require("ALE/Breakout-v5"), repeat_action_probability=0.9), 120)
        for _ in range(2)
    )
    for round_ in range(12):
        play(twin, 3, seed=100 + round_)
        twin.set_state(env.get_state())
        np.testing.assert_equal(play(twin, 5, seed=round_), play(env, 5, seed=round_))


@pytest.mark.parametrize("env_id", ["LunarLander-v3", "ALE/Breakout-v5"])
def test_an_episode_that_began_before_wrapping_is_refused(env_id):
    inner = make(env_id)
    inner.reset(seed=0)
    inner.step(0)
    env = GymEnv(inner)
    with pytest.raises(StateError, match="mid-episode"):
        env.get_state()
    env.reset()
    assert_same_future(env, copy.deepcopy(env), 5)


def test_a_replay_that_goes_elsewhere_is_refused():
    env = started(require("LunarLander-v3"))
    env.unwrapped.world.gravity = (0, -1)
    play(env, 3)
    with pytest.raises(StateError, match="led elsewhere"):
        copy.deepcopy(env)


def test_changes_to_a_mujoco_model_are_kept():
    env = started(require("Hopper-v5"))
    model = env.unwrapped.model
    model.body_mass[1] *= 3
    model.opt.gravity[2] = -3.0
    model.opt.timestep /= 2
    assert_same_future(env, through_pickle(env))


def test_references_into_a_simulator_stay_live():
    def make_env():
        env = gymnasium.Wrapper(make("Hopper-v5"))
        env.data = env.unwrapped.data
        env.unwrapped.positions = env.data.qpos[1:]
        return env

    env, twin = started(make_env), GymEnv(make_env)
    twin.set_state(env.get_state())
    assert_same_future(env, twin, 3)
    assert twin.env.data is twin.unwrapped.data
    np.testing.assert_equal(twin.positions, env.unwrapped.data.qpos[1:])


class HookedWalk(LockedWalk):
    def get_state(self):
        return self.position, self.np_random

    def set_state(self, state):
        self.position, self.np_random = state


class SelfPicklingWalk(LockedWalk):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


@pytest.mark.parametrize("kind", [HookedWalk, SelfPicklingWalk])
def test_an_env_may_say_what_its_state_is(kind):
    env, twin = started(kind()), GymEnv(kind())
    twin.set_state(env.get_state())
    assert_same_future(env, twin)


class Noisy(gymnasium.Wrapper):
    def reset(self, **arguments):
        result = self.env.reset(**arguments)
        self.generator = self.unwrapped.np_random
        return result

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, self.generator.random(), *rest


def test_layers_go_on_sharing_a_generator():
    env, twin = started(Noisy(Walk())), GymEnv(Noisy(Walk()))
    twin.set_state(env.get_state())
    assert_same_future(env, twin)


class ForgetfulWalk(Walk, EzPickle):
    def __init__(self):
        EzPickle.__init__(self)


@pytest.mark.parametrize("save", [GymEnv.get_state, pickle.dumps, cloudpickle.dumps, copy.deepcopy])
@pytest.mark.parametrize("kind", [LockedWalk, ForgetfulWalk, lambda: Old(ForgetfulWalk())])
@pytest.mark.parametrize("as_factory", [False, True])
def test_an_env_that_would_lose_its_state_is_refused(kind, save, as_factory):
    env = started(kind if as_factory else kind())
    with pytest.raises(StateError, match="Walk"):
        save(env)


def test_the_state_of_another_env_is_refused():
    with pytest.raises(StateError, match=r"CartPoleEnv.*PendulumEnv"):
        GymEnv("Pendulum-v1").set_state(started("CartPole-v1").get_state())
    with pytest.raises(StateError, match="lacks"):
        GymEnv("Pendulum-v1").set_state({})


def test_a_pickle_holds_each_layers_state_once():
    def size(n_layers):
        env = Walk()
        env.ballast = np.ones(100_000)
        for _ in range(n_layers):
            env = gymnasium.Wrapper(ClipReward(env))
        return len(pickle.dumps(started(env)))

    assert size(10) < 1.1 * size(0)


def test_a_pickle_names_only_public_classes():
    data = pickle.dumps(normalize(GymEnv("CartPole-v1")))
    assert b"garage_lite.envs.GymEnv" in data
    assert b"garage_lite.envs.NormalizedEnv" in data
