import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite.core import ConfigError, NonFiniteError
from garage_lite.replay_buffer import ReplayBuffer
from tests.replay_buffer.helpers import SPEC, episode


def prioritized(priorities=(1, 4, 9, 16), size=100, alpha=0.5):
    """Each transition's reward is its number."""
    buffer = ReplayBuffer(SPEC, size, prioritized=True, priority_alpha=alpha)
    buffer.add(episode(range(len(priorities))))
    buffer.update_priorities(buffer.transitions().ids, priorities)
    return buffer


def test_probabilities_and_weights():
    buffer = prioritized()
    assert_allclose(buffer.probabilities(), [0.1, 0.2, 0.3, 0.4])
    for beta in (1, 0.5, 0):
        assert_allclose(buffer.transitions(beta=beta).weights, 1 / np.arange(1, 5) ** beta, 1e-6)


def test_sampling_follows_the_priorities_and_leaves_them_alone():
    buffer = prioritized()
    batch = buffer.sample((1000, 3))
    assert_allclose(np.bincount(batch.ids.ravel()) / 3000, [0.1, 0.2, 0.3, 0.4], atol=0.02)
    assert_allclose(batch.weights, 1 / (batch.rewards + 1), rtol=1e-6)
    assert_allclose(buffer.probabilities(), [0.1, 0.2, 0.3, 0.4])


def test_new_items_get_the_highest_priority():
    buffer = prioritized()
    buffer.add(episode([0]))
    assert_allclose(buffer.probabilities(), np.array([1, 2, 3, 4, 4]) / 14)


def test_a_late_update_does_not_reach_the_item_that_took_the_slot():
    buffer = prioritized(size=4)
    ids = buffer.transitions().ids
    buffer.add(episode([0]))
    buffer.update_priorities(ids, [1, 1, 1, 1])
    assert_allclose(buffer.probabilities(), np.array([1, 1, 1, 4]) / 7)


def test_an_item_without_error_can_still_be_drawn():
    buffer = prioritized([0, 1])
    assert buffer.probabilities()[0] > 0
    assert (buffer.transitions().weights > 0).all()


@pytest.mark.parametrize("n_items", [1, 32, 33, 1024, 1025, 40_000])
def test_a_deep_tree_gives_each_item_its_share(n_items):
    priorities = np.random.default_rng(0).integers(1, 4, n_items)
    buffer = prioritized(priorities, size=n_items, alpha=1)
    assert_array_equal(np.bincount(buffer.sample(priorities.sum()).ids), priorities)


def test_bad_updates_are_refused():
    with pytest.raises(NonFiniteError, match="priority"):
        prioritized().update_priorities([0], [np.nan])
    with pytest.raises(ConfigError, match="2 ids and 1 priorities"):
        prioritized().update_priorities([0, 1], [1])
    with pytest.raises(ConfigError, match="prioritized=True"):
        ReplayBuffer(SPEC, 4).update_priorities([0], [1])
