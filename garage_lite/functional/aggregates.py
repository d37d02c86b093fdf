"""Summaries of the scores of a few noisy runs (Agarwal et al. 2021, arXiv:2108.13264)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_CONFIDENCE = 0.95


def interquartile_mean(scores: ArrayLike, axis: int = 0) -> Any:
    """The mean of the scores without their lowest and highest quarters, along an axis.

    Of n scores, n // 4 are dropped at each end. The result is a number, or an array if the scores
    have further axes.
    """
    ordered = np.moveaxis(np.sort(scores, axis), axis, 0)
    n_dropped = len(ordered) // 4
    return ordered[n_dropped : len(ordered) - n_dropped].mean(0)


def stratified_interval(strata: Sequence[ArrayLike], n_resamples: int = 2000) -> tuple[Any, Any]:
    """A 95% confidence interval for the interquartile mean of all scores together.

    It is that mean, plus and minus Student's t times a bootstrap standard error. With two or three
    runs of one env, that is the textbook t-interval. The bootstrap's own percentiles would be far
    too narrow: they hold the true value 70% of the time with three runs, and 87% with five.

    Each stratum, such as the runs on one env, is resampled by itself, with a fixed seed. Its first
    axis is the runs. If it has further axes, such as time, the two bounds are arrays.
    """
    from scipy.special import stdtrit  # SciPy is slow to import, and few programs get here.

    arrays = [np.asarray(runs, np.float64) for runs in strata]
    rng = np.random.default_rng(0)
    resampled = [
        _with_unbiased_spread(runs)[rng.integers(len(runs), size=(len(runs), n_resamples))]
        for runs in arrays
    ]
    standard_error = interquartile_mean(np.concatenate(resampled)).std(0)
    half_width = stdtrit(_degrees_of_freedom(arrays), (1 + _CONFIDENCE) / 2) * standard_error
    mean = interquartile_mean(np.concatenate(arrays))
    return mean - half_width, mean + half_width


def _with_unbiased_spread(runs: np.ndarray) -> np.ndarray:
    """Spread the runs out, since resampling n runs gives only (n - 1) / n of the true variance."""
    stretch = np.sqrt(len(runs) / max(len(runs) - 1, 1))
    return runs + (stretch - 1) * (runs - runs.mean(0))


def _degrees_of_freedom(strata: Sequence[np.ndarray]) -> np.ndarray:
    """The Welch-Satterthwaite degrees of freedom, which are few if one stratum is the noisiest.

    Scores are clipped to the middle half, since moving one outside it does not move the mean.
    """
    ordered = np.sort(np.concatenate(strata), 0)
    n_dropped = len(ordered) // 4
    low, high = ordered[n_dropped], ordered[-1 - n_dropped]
    own = [max(len(runs) - 1, 1) for runs in strata]
    variances = [
        np.clip(runs, low, high).var(0) * len(runs) ** 2 / n
        for runs, n in zip(strata, own, strict=True)
    ]
    with np.errstate(invalid="ignore"):  # Where nothing varies this is NaN, which `fmax` skips.
        pooled = sum(variances) ** 2 / sum(v**2 / n for v, n in zip(variances, own, strict=True))
    return np.fmax(pooled, min(own))
