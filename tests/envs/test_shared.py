"""State on an env's class, in its module, or between its copies comes back with a sampler's."""

import itertools
import random
import threading

import numpy as np
import pytest

from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler
from tests.envs.helpers import Walk

CALLS, SCALE, CONNECTION = 0, 1.0, None


def count_call():
    global CALLS
    CALLS += 1
    return CALLS


class OnClass(Walk):
    bonus = 0.0

    @classmethod
    def start(cls):
        cls.count, cls.past, cls.tickets = 0, [], itertools.count()
        cls.dice, cls.table = np.random.default_rng(0), np.zeros(2)

    def __init__(self):
        self.my_dice = self.dice

    def step(self, action):
        OnClass.count += 1
        self.past.append(1)
        self.table[0] += 1
        reward = self.count + len(self.past) + next(self.tickets) + self.table[0] + count_call()
        reward += self.dice.random() + self.my_dice.random() + self.bonus
        return super().step(action)[0], reward * SCALE, False, False, {}


class Global(Walk):
    def step(self, action):
        return super().step(action)[0], np.random.rand() + random.random(), False, False, {}


@pytest.fixture(autouse=True)
def start_anew(monkeypatch):
    """What a new process would find."""

    def start():
        OnClass.start()
        monkeypatch.setitem(globals(), "CALLS", 0)

    start()
    return start


def rewards(sampler):
    policy = CategoricalMLPPolicy(sampler.spec)
    return sampler.obtain_steps(policy, 6).rewards


def state_and_future(sampler):
    with sampler:
        rewards(sampler)
        return sampler.get_state(), rewards(sampler)


def restored_future(sampler, state):
    with sampler:
        sampler.set_state(state)
        return rewards(sampler)


@pytest.mark.parametrize("source", [lambda: OnClass, OnClass], ids=["function", "object"])
def test_class_attributes_and_globals_come_back(source, start_anew):
    state, expected = state_and_future(LocalSampler(source(), n_envs=2))
    start_anew()
    np.testing.assert_equal(restored_future(LocalSampler(source(), n_envs=2), state), expected)


def test_what_the_run_left_alone_has_todays_value(start_anew, monkeypatch):
    state, expected = state_and_future(LocalSampler(OnClass))
    start_anew()
    monkeypatch.setattr(OnClass, "bonus", 1.0)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    np.testing.assert_allclose(restored_future(LocalSampler(OnClass), state), 2 * (expected + 1))


def test_a_generator_that_a_function_gives_to_every_env_stays_one():
    def sampler():
        dice = np.random.default_rng(0)

        def make_env():
            env = OnClass()
            env.my_dice = dice
            return env

        return LocalSampler(make_env, n_envs=2)

    state, expected = state_and_future(sampler())
    np.testing.assert_equal(restored_future(sampler(), state), expected)


def test_a_workers_class_attributes_and_global_generators_come_back():
    class Counting(Global):
        count = 0

        def step(self, action):
            type(self).count += 1
            observation, reward, *rest = super().step(action)
            return observation, reward + self.count, *rest

    state, expected = state_and_future(MultiprocessingSampler(Counting, n_envs=2, n_workers=1))
    again = MultiprocessingSampler(Counting, n_envs=2, n_workers=1)
    np.testing.assert_equal(restored_future(again, state), expected)


def test_what_cannot_come_back_is_reported(monkeypatch):
    class Connecting(Walk):
        def reset(self, **options):
            global CONNECTION
            CONNECTION = CONNECTION or threading.Lock()
            return super().reset(**options)

    monkeypatch.setitem(globals(), "CONNECTION", None)
    state, _ = state_and_future(LocalSampler(Connecting))
    with pytest.warns(UserWarning, match="may not go on exactly: it had changed CONNECTION"):
        restored_future(LocalSampler(Connecting), state)
