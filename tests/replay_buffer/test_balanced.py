import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite import EnvSpec, spaces
from garage_lite.replay_buffer import BalancedReplayBuffer
from tests.replay_buffer.helpers import steps_of

SPEC = EnvSpec(spaces.Box(0, 1, (3,)), spaces.Discrete(2))


def add(buffer, tasks):
    """Each reward is the number of its transition."""
    seen, numbers = np.eye(3, dtype=np.float32)[tasks], buffer.n_added + np.arange(len(tasks))
    buffer.add(steps_of(seen, np.zeros(len(tasks), int), numbers, seen, terminal=True))
    return buffer


def test_each_minibatch_has_equally_many_of_each_task():
    buffer = add(BalancedReplayBuffer(SPEC, 10, n_tasks=3), [0, 0, 0, 0, 1, 2, 2])
    chances = [1 / 12] * 4 + [1 / 3] + [1 / 6] * 2
    assert_allclose(buffer.probabilities(), chances)
    drawn = buffer.sample((2000, 6))
    assert (drawn.observations.sum(1) == 2).all()
    assert_allclose(np.bincount(drawn.rewards.astype(int).ravel()) / 12_000, chances, atol=0.01)


def test_a_remainder_favours_no_task():
    buffer = add(BalancedReplayBuffer(SPEC, 10, n_tasks=3), [0, 0, 1, 2])
    counts = buffer.sample((3000, 4)).observations.sum(1)
    assert (counts.min(), counts.max()) == (1, 2)
    assert_allclose(counts.mean(0), 4 / 3, atol=0.04)


@pytest.mark.parametrize("size", [5, 40])
def test_it_draws_all_that_it_holds_and_nothing_else_as_tasks_come_and_go(size):
    buffer, rng = BalancedReplayBuffer(SPEC, size, n_tasks=3), np.random.default_rng(0)
    for turn in range(60):
        add(buffer, [rng.integers(3)] * rng.integers(1, 9))
        if turn in (20, 40):
            buffer.buffer_size = {20: size // 2, 40: size}[turn]
        held, drawn = buffer.transitions(), buffer.sample(3000)
        assert set(drawn.rewards) == set(held.rewards)
        present = held.observations.any(0)
        assert_array_equal(drawn.observations.sum(0), 3000 * present / present.sum())


def test_a_state_brings_back_the_same_draws():
    buffer = add(BalancedReplayBuffer(SPEC, 6, n_tasks=3), [0, 1, 1, 2, 0, 0, 1, 2])
    state, expected = buffer.get_state(), buffer.sample(9).rewards
    add(buffer, [2, 2, 2]).sample(1)
    buffer.set_state(state)
    assert_array_equal(buffer.clone().sample(9).rewards, expected)
    assert_array_equal(buffer.sample(9).rewards, expected)
