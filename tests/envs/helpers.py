"""Small envs in each protocol, and ways to play any of them."""

import threading
import warnings

import gymnasium
import numpy as np
import pytest

from garage_lite.envs import GymEnv
from garage_lite.spaces import Box, Discrete

_NEEDS = {
    "Hopper": ["mujoco"],
    "HalfCheetah": ["mujoco"],
    "Ant": ["mujoco"],
    "LunarLander": ["Box2D", "pygame"],
    "BipedalWalker": ["Box2D", "pygame"],
    "Breakout": ["ale_py", "cv2"],
}


def require(env_id):
    """Skip the test unless the packages for this env are installed."""
    for name, modules in _NEEDS.items():
        for module in modules if name in env_id else ():
            pytest.importorskip(module)
    return env_id


def make(env_id, **arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return gymnasium.make(require(env_id), **arguments)


class Counter(gymnasium.Env):
    """Draws the number of steps into one array, and pays that number as its reward."""

    def __init__(self, shape=(2,), length=100, cut_off=False, dtype=np.uint8):
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, dtype)
        self.action_space = gymnasium.spaces.Discrete(3)
        self.length, self.cut_off = length, cut_off
        self.frame = np.zeros(shape, dtype)
        self.actions, self.seeds = [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.actions = []
        self.frame[...] = 0
        return self.frame, {"options": options}

    def step(self, action):
        self.actions.append(action)
        count = len(self.actions)
        self.frame[...] = count
        ended = count >= self.length
        return self.frame, count, ended and not self.cut_off, ended and self.cut_off, {"n": count}


class Still(gymnasium.Env):
    """Always shows the same observation, and remembers the last action."""

    def __init__(self, observation, observation_space, action_space=None, reward=0.0):
        self.observation, self.reward = observation, reward
        self.observation_space = observation_space
        self.action_space = Discrete(2) if action_space is None else action_space

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        self.action = action
        return self.observation, self.reward, False, False, {}


class Old:
    """A Gymnasium env behind the old protocol, with no base class."""

    def __init__(self, env):
        self.game, self.next_seed = env, None
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        seed, self.next_seed = self.next_seed, None
        return self.game.reset(seed=seed)[0]

    def step(self, action):
        observation, reward, terminal, timeout, info = self.game.step(action)
        if timeout:
            info["TimeLimit.truncated"] = not terminal
        return observation, reward, terminal or timeout, info


class Walk(gymnasium.Env):
    """A random walk."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float64)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.normal(size=1)
        return self.position, {}

    def step(self, action):
        self.position = self.position + action + self.np_random.normal()
        return self.position, 1.0, bool(self.position[0] > 8), False, {}


class LockedWalk(Walk):
    """Cannot be pickled."""

    def __init__(self):
        self.lock = threading.Lock()


def play(env, n_steps, seed=0):
    """Everything that an env gives for some random actions, through any resets."""
    space = type(env.action_space)(**env.action_space.arguments(), seed=seed)
    record = []
    for _ in range(n_steps):
        observation, reward, terminal, timeout, info = env.step_values(space.sample())
        record.append((np.array(observation), reward, terminal, timeout, info.get("raw_return")))
        if terminal or timeout:
            record.append(np.array(env.reset()[0]))
    return record


def started(env, n_steps=7, **arguments):
    env = GymEnv(env, **arguments)
    env.reset(seed=1)
    play(env, n_steps, seed=1)
    return env


def assert_same_future(env, twin, n_steps=60):
    np.testing.assert_equal(play(twin, n_steps), play(env, n_steps))
