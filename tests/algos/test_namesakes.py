"""A subclass whose own member has the name of a hook or a setting trains as it would without."""

import dataclasses

import cloudpickle
import pytest
from numpy.testing import assert_array_equal

from garage_lite.algos import PPO
from garage_lite.core import configurable
from tests.algos.on_policy.helpers import coin, episode, identity_baseline, make

STEPS = episode([1, 3], observations=[1, 0, 1])
TENTH = dataclasses.replace(STEPS, rewards=STEPS.rewards * 0.1)


def weights_after(backend, cls, steps=STEPS):
    algo = make(cls, coin(backend), identity_baseline(backend), optimizer="sgd", max_grad_norm=None)
    algo.learn(steps)
    return algo, [*algo.policy.get_param_values(), *algo.baseline.get_param_values()]


def own_prepare():
    class Mine(PPO):
        def prepare(self, steps):
            return dataclasses.replace(steps, rewards=steps.rewards * 0.1)

        def learn(self, steps, progress=0.0):
            super().learn(self.prepare(steps), progress)

    return Mine


def own_setting():
    @configurable
    class Mine(PPO):
        reward_scale: float = 0.1

        def learn(self, steps, progress=0.0):
            super().learn(dataclasses.replace(steps, rewards=steps.rewards * self.reward_scale))

    return Mine


def own_attributes():
    class Mine(PPO):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.learning_rate, self.loss = 0.1, None

        def learn(self, steps, progress=0.0):
            super().learn(dataclasses.replace(steps, rewards=steps.rewards * self.learning_rate))
            self.loss = self.take_metrics()["Loss"]

    return Mine


@pytest.mark.parametrize("define", [own_prepare, own_setting, own_attributes])
def test_the_users_member_acts_once(backend, define):
    with pytest.warns(UserWarning, match=r"Mine\.\w+ is taken for your own"):
        algo, weights = weights_after(backend, define())
    expected, first = weights_after(backend, PPO, TENTH)
    assert weights == first
    twin = cloudpickle.loads(cloudpickle.dumps(algo))
    twin.learn(STEPS)
    expected.learn(TENTH)
    assert_array_equal(twin.baseline.get_param_values(), expected.baseline.get_param_values())


def test_helpers_that_are_no_hooks_are_left_to_the_user(backend):
    class Mine(PPO):
        def update(self, level):
            self.level = level

        def loss(self):
            return "mine"

        def _optimizers(self):
            return "mine too"

    with pytest.warns(UserWarning, match="is taken for your own"):
        algo, weights = weights_after(backend, Mine)
    assert weights == weights_after(backend, PPO)[1]
    algo.update(3)
    assert (algo.level, algo.loss(), algo._optimizers()) == (3, "mine", "mine too")


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_new_default_and_a_hook_in_a_loop_of_ones_own_are_obeyed(backend):
    @configurable
    class Scaled(PPO):
        reward_scale: float = 0.1

    class Looping(PPO):
        def learn(self, steps, progress=0.0):
            self.update(self.prepare(steps))

        def prepare(self, steps):
            return super().prepare(dataclasses.replace(steps, rewards=steps.rewards * 0.1))

    expected = weights_after(backend, PPO, TENTH)[1]
    assert weights_after(backend, Scaled)[1] == pytest.approx(expected)
    assert weights_after(backend, Looping)[1] == expected
