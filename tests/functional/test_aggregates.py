import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from garage_lite.functional import interquartile_mean, stratified_interval


@pytest.mark.parametrize("n", range(1, 10))
def test_the_interquartile_mean_is_scipys_trimmed_mean(n):
    scores = np.random.default_rng(n).normal(size=(n, 3))
    assert_allclose(interquartile_mean(scores), stats.trim_mean(scores, 0.25))


def test_each_stratum_is_resampled_by_itself():
    assert stratified_interval([[0, 0, 0, 0], [1, 1, 1, 1]]) == (0.5, 0.5)
    assert stratified_interval([[0, 0, 0, 0, 1, 1, 1, 1]]) == (0, 1)


def test_the_interval_is_scipys():
    strata = list(np.random.default_rng(0).normal([[0], [1], [3]], size=(3, 10)))
    expected = stats.bootstrap(
        strata,
        lambda *runs, axis: stats.trim_mean(np.concatenate(runs, axis), 0.25, axis),
        method="percentile",
        random_state=0,
    ).confidence_interval
    assert_allclose(stratified_interval(strata), expected, atol=0.04)
