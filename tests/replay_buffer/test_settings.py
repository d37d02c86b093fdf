"""Assigning a buffer's settings. `test_properties` has the sizes of all kinds of columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError, StepBatch, new_generator, set_seed, tree
from garage_lite.replay_buffer import HER, ReplayBuffer
from tests.replay_buffer.helpers import SCALAR, SPEC, episode, steps_of
from tests.replay_buffer.test_priorities import prioritized


class Matching:
    def compute_reward(self, achieved, desired, info):
        return (achieved == desired)[..., 0] * 1.0


def test_an_empty_buffer_is_as_if_it_was_built_so():
    settings, results = {"buffer_size": 3, "prioritized": True, "priority_alpha": 0.7}, []
    for built_with, assigned in ((settings, {}), ({}, settings)):
        set_seed(1)
        buffer = ReplayBuffer(SPEC, **built_with)
        for name, value in assigned.items():
            setattr(buffer, name, value)
        buffer.add(episode(range(5)))
        results.append((buffer.sample(8), buffer.get_state(), new_generator().random()))
    assert_equal(*results)


def test_priorities_stay_with_their_transitions():
    buffer = prioritized((1, 4, 9, 16), size=4)
    buffer.buffer_size = 3
    assert_allclose(buffer.probabilities(), np.array([2, 3, 4]) / 9)
    buffer.buffer_size = 50
    buffer.add(episode([5]))
    for held in (buffer, buffer.clone()):
        assert_allclose(held.probabilities(), np.array([2, 3, 4, 4]) / 13)
        assert_allclose(held.transitions().weights, [1, 2 / 3, 0.5, 0.5])


@pytest.mark.parametrize("first", [0.0, 0.5])
def test_a_new_alpha_weighs_the_stored_priorities(first):
    buffer = prioritized(alpha=first).clone()
    buffer.priority_alpha = 1.0
    assert_allclose(buffer.probabilities(), np.array([1, 4, 9, 16]) / 30)


def test_priorities_are_switched_on_and_off():
    buffer = prioritized()
    buffer.prioritized = False
    assert buffer.sample(2).weights is None
    buffer.prioritized = True
    assert_allclose(buffer.probabilities(), 0.25)


def test_a_state_that_holds_only_the_masses_of_its_priorities_loads():
    state = prioritized().get_state()
    del state["first_id"], state["priorities"]["values"], state["priorities"]["alpha"]
    buffer = ReplayBuffer(SPEC, 100, prioritized=True)
    buffer.set_state(state)
    assert_allclose(buffer.probabilities(), [0.1, 0.2, 0.3, 0.4])
    buffer.priority_alpha = 1.0
    assert_allclose(buffer.probabilities(), np.array([1, 4, 9, 16]) / 30)


def test_hindsight_is_switched_on_and_off():
    space = spaces.Dict(achieved_goal=SCALAR, desired_goal=SCALAR)
    buffer = ReplayBuffer(EnvSpec(space, spaces.Discrete(2)), 10)
    seen = {"achieved_goal": np.float32([[1]]), "desired_goal": np.float32([[7]])}
    buffer.add(steps_of(seen, np.zeros(1, int), [0], seen))
    buffer.her = HER(Matching(), ratio=1.0)
    assert buffer.sample(2).rewards.tolist() == [1, 1]
    buffer.her = None
    assert buffer.sample(2).rewards.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("buffer_size", 0, "buffer_size"),
        ("buffer_size", 1, "at least n_envs"),
        ("buffer_size", 10**15, "GB"),
        ("priority_alpha", -1, "priority_alpha"),
        ("her", HER(Matching()), "Dict observations"),
        ("extras", {"log_probs": ()}, "cannot change"),
        ("env_spec", EnvSpec(SCALAR, SCALAR), "cannot change"),
    ],
)
def test_a_refused_setting_changes_nothing(name, value, message):
    buffer, seen = ReplayBuffer(SPEC, 4, prioritized=True), np.zeros((1, 2, 1), np.float32)
    zeros = np.zeros((1, 2), int)
    flags = {"terminals": zeros > 0, "timeouts": zeros > 0, "timesteps": zeros}
    columns = {"observations": seen, "next_observations": seen, "actions": zeros, "rewards": zeros}
    buffer.add(StepBatch.from_transitions(**columns, **flags))
    arguments, state = buffer.arguments(), tree.copy(buffer.transitions())
    with pytest.raises(ConfigError, match=message):
        setattr(buffer, name, value)
    assert buffer.arguments() == arguments
    assert_equal(buffer.transitions(), state)
