"""Baselines that need no framework."""

from garage_lite.compat.np.baselines.baseline import Baseline
from garage_lite.compat.np.baselines.linear_feature_baseline import LinearFeatureBaseline
from garage_lite.compat.np.baselines.linear_multi_feature_baseline import (
    LinearMultiFeatureBaseline,
)
from garage_lite.compat.np.baselines.zero_baseline import ZeroBaseline

__all__ = ["Baseline", "LinearFeatureBaseline", "LinearMultiFeatureBaseline", "ZeroBaseline"]
