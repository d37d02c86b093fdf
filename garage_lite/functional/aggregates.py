"""Summaries of a few noisy runs (Agarwal et al. 2021)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_CONFIDENCE = 0.95


def interquartile_mean(scores: Any, axis: int = 0) -> Any:
    """The mean of the middle half. A quarter that is no whole number of scores rounds down."""
    ordered = np.moveaxis(np.sort(scores, axis), axis, 0)
    n_dropped = len(ordered) // 4
    return ordered[n_dropped : len(ordered) - n_dropped].mean(0)


def stratified_interval(strata: Sequence[Any], n_resamples: int = 2000) -> tuple[Any, Any]:
    """A 95% percentile interval for the interquartile mean of all scores together.

    Each stratum, such as the runs on one env, is resampled by itself. Its first axis is the runs;
    along any other, such as time, there is an interval for each entry. The draws are fixed.
    """
    rng = np.random.default_rng(0)
    resampled = [
        np.asarray(runs)[rng.integers(len(runs), size=(len(runs), n_resamples))] for runs in strata
    ]
    means = interquartile_mean(np.concatenate(resampled))
    low, high = np.quantile(means, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2], axis=0)
    return low, high
