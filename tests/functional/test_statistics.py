import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite.functional import RewardScaler, RunningMeanStd


@given(st.lists(st.integers(0, 20), max_size=4), st.sampled_from([0, 1e6]))
def test_any_split_into_batches_gives_the_same_statistics(cuts, offset):
    values = offset + np.random.default_rng(0).normal(size=(20, 2))
    statistics = RunningMeanStd((2,))
    for batch in np.split(values, sorted(cuts)):
        statistics.update(batch)
        statistics = pickle.loads(pickle.dumps(statistics))
    assert statistics.count == 20
    assert_allclose(statistics.mean, values.mean(axis=0))
    assert_allclose(statistics.var, values.var(axis=0))


def test_normalising_clips_and_is_safe_on_a_constant():
    statistics = RunningMeanStd((2,))
    statistics.update(np.array([[[998, 5]], [[1002, 5]]]))
    assert_allclose(statistics.normalize(np.array([[1004, 5], [0, 6]])), [[2, 0], [-10, 10]])
    assert statistics.count == 2


def test_rewards_are_divided_by_the_spread_of_the_return_within_episodes():
    scaler = RewardScaler(discount=0.5, clip=3)
    scaler.update(np.array([[2.0, 4], [2, 4]]), np.array([[False, False], [False, True]]))
    twin = scaler.clone()
    for each in (scaler, twin):
        each.update(np.array([[2.0, 4]]), np.array([[False, False]]))
    spread = np.std([2, 3, 3.5, 4, 6, 4])
    assert_allclose(scaler.scale(np.array([0, 1, -100])), [0, 1 / spread, -3])
    assert_array_equal(twin.scale(np.ones(1)), scaler.scale(np.ones(1)))
