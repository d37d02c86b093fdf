"""Baselines as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import baselines
from garage_lite.tf.native import TFModule

__all__ = [
    "ContinuousMLPBaseline",
    "GaussianCNNBaseline",
    "GaussianGRUBaseline",
    "GaussianLSTMBaseline",
    "GaussianMLPBaseline",
]


class ContinuousMLPBaseline(TFModule, baselines.ValueNetwork):
    __doc__ = baselines.ValueNetwork.__doc__


class GaussianCNNBaseline(TFModule, baselines.GaussianCNNBaseline):
    __doc__ = baselines.GaussianCNNBaseline.__doc__


class GaussianMLPBaseline(TFModule, baselines.GaussianMLPBaseline):
    __doc__ = baselines.GaussianMLPBaseline.__doc__


class GaussianGRUBaseline(TFModule, baselines.GaussianGRUBaseline):
    __doc__ = baselines.GaussianGRUBaseline.__doc__


class GaussianLSTMBaseline(TFModule, baselines.GaussianLSTMBaseline):
    __doc__ = baselines.GaussianLSTMBaseline.__doc__
