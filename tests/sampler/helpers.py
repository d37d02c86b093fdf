"""Envs and policies whose every value is known. Workers import this, so it stays light."""

import csv
import random
import threading

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Shows how many steps its episode has had, and pays 1 a step."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, terminal=True, action_space=None):
        self.length, self.terminal = length, terminal
        self.action_space = action_space or self.action_space
        self.actions, self.t, self.is_closed = [], 0, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        if self.is_closed:
            raise RuntimeError("This env is closed.")
        self.actions.append(np.array(action))
        self.t += 1
        is_over = self.t == self.length
        ends = is_over and self.terminal, is_over and not self.terminal
        return self.observe(), self.reward(), *ends, {"t": self.t}

    def observe(self):
        return np.array([self.t], np.float32)

    def reward(self):
        return 1.0

    def close(self):
        self.is_closed = True


class Noisy(Counter):
    """Episodes of random length, from its own generator."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = int(self.np_random.integers(2, 9))
        return result

    def observe(self):
        return np.array([self.t + self.np_random.random()], np.float32)


class GloballyNoisy(Noisy):
    def reward(self):
        return random.random() + np.random.random()


class Unsavable(Counter):
    def __init__(self):
        super().__init__(length=100)
        self.lock = threading.Lock()


class Faulty(Counter):
    """Gives `value` as its observation or reward at step 3."""

    def __init__(self, field, value, length=5):
        super().__init__(length)
        self.field, self.value = field, value

    def observe(self):
        is_due = self.field == "observation" and self.t == 3
        return np.array(self.value, np.float32, ndmin=1) if is_due else super().observe()

    def reward(self):
        return self.value if self.field == "reward" and self.t == 3 else 1.0


class Frames(Counter):
    observation_space = spaces.Box(0, 255, (36, 40, 3), np.uint8)

    def observe(self):
        return np.full((36, 40, 3), self.t, np.uint8)


class Nested(Counter):
    """Hands out the same arrays and dicts at every step, with keys in an order of its own."""

    observation_space = spaces.Dict(
        a=Counter.observation_space,
        b=spaces.Tuple([spaces.Discrete(9, start=1), Frames.observation_space]),
    )

    def __init__(self):
        super().__init__()
        self.count, self.frame = np.zeros(1, np.float32), np.zeros((36, 40, 3), np.uint8)
        self.info = {"count": self.count}

    def observe(self):
        self.count[:] = self.frame[:] = self.t
        return {"b": (self.t + 1, self.frame), "a": self.count}

    def step(self, action):
        return *super().step(action)[:4], self.info


class Constant:
    """A policy as garage knew them."""

    def __init__(self, action=0):
        self.action = action

    def get_action(self, observation):
        return self.action, {}


class Remembering:
    """Acts with the number of observations that it has seen in the episode, plus `offset`."""

    def __init__(self):
        self.offset, self.seen = 0.0, None

    def reset(self, do_resets):
        self.seen = np.where(do_resets, 0.0, 0.0 if self.seen is None else self.seen)

    def get_actions(self, observations):
        self.seen += 1
        return self.seen[:, None] + self.offset, {}


def in_turn(*envs):
    """A function that makes these envs."""
    return iter(envs).__next__


def assert_same(first, second):
    """For batches."""
    np.testing.assert_equal(first.arguments(), second.arguments())


def read_progress(folder):
    """The columns of a run's progress.csv, with NaN in empty cells."""
    with open(folder / "progress.csv") as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([float(row[name] or "nan") for row in rows]) for name in rows[0]}
