"""Arrays that are views of each other stay so in every kind of copy."""

import copy
import pickle
import types

import gymnasium
import numpy as np
import pytest

from garage_lite.envs import GymEnv, copy_env, dump_env
from garage_lite.envs.wrappers import ClipReward
from tests.envs.helpers import Walk, assert_same_future, make, started


class Ball(Walk):
    def __init__(self):
        self.state = np.arange(12.0)
        self.grid = self.state.reshape(3, 4)
        self.again = self.grid
        self.parts = [self.state[::-2], {"column": self.grid.T[1]}]
        self.body = types.SimpleNamespace(bits=(self.state[4:6].view(np.int64),))
        self.wide = np.broadcast_to(self.state[:2], (3, 2))
        orphaned = np.arange(5, dtype=np.int16)
        self.left, self.right = orphaned[:3], orphaned[2:]


class Peeking(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.peek, self.whole = env.unwrapped.state[5:8], env.unwrapped.state


def restored(env, make_env):
    twin = GymEnv(make_env())
    twin.set_state(env.get_state())
    return twin


COPIERS = {
    "deepcopy": lambda env, _: copy.deepcopy(env),
    "pickle": lambda env, _: pickle.loads(pickle.dumps(env)),
    "copy_env": lambda env, _: copy_env(env),
    "dump_env": lambda env, _: pickle.loads(dump_env(env)),
    "set_state": restored,
}
copiers = pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)


@copiers
@pytest.mark.parametrize("between", [lambda env: env, ClipReward], ids=["", "ours between"])
def test_views_stay_views(copier, between):
    def make_env():
        return Peeking(between(Ball()))

    env = started(make_env())
    twin = copier(env, make_env)
    ball = twin.unwrapped
    ball.state += 100
    ball.left[2] = 9
    assert ball.grid[2].tolist() == [108, 109, 110, 111]
    assert ball.again is ball.grid
    assert ball.parts[0].tolist() == [111, 109, 107, 105, 103, 101]
    assert ball.parts[1]["column"].tolist() == [101, 105, 109]
    assert ball.body.bits[0].view(float).tolist() == [104, 105]
    assert ball.wide.tolist() == [[100, 101]] * 3
    assert not ball.wide.flags.writeable
    assert ball.right.tolist() == [9, 3, 4]
    assert twin.env.peek.tolist() == [105, 106, 107]
    assert twin.env.whole is ball.state
    assert env.unwrapped.state.tolist() == list(range(12))


class Height(gymnasium.Wrapper):
    """Pays what it reads through views of MuJoCo's data."""

    def reset(self, **options):
        data = self.unwrapped.data
        self.views = {"height": data.qpos[1:2], "foot": data.xpos[-1]}
        self.unwrapped.speed = data.qvel[:1]
        return self.env.reset(**options)

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        reward = self.views["height"][0] + self.views["foot"][0] + self.unwrapped.speed[0]
        return observation, reward, *rest


@pytest.mark.parametrize("name", ["deepcopy", "pickle", "set_state"])
@pytest.mark.parametrize("between", [lambda env: env, ClipReward], ids=["", "ours between"])
def test_views_of_mujocos_data_follow_the_copys_data(name, between):
    def make_env():
        return Height(between(make("Hopper-v5")))

    env = started(make_env(), n_steps=3)
    assert_same_future(env, COPIERS[name](env, make_env), 5)
