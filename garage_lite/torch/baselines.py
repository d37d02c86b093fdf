"""Baselines as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import baselines
from garage_lite.torch.native import TorchModule

__all__ = [
    "ContinuousMLPBaseline",
    "GaussianCNNBaseline",
    "GaussianGRUBaseline",
    "GaussianLSTMBaseline",
    "GaussianMLPBaseline",
]


class ContinuousMLPBaseline(TorchModule, baselines.ValueNetwork):
    __doc__ = baselines.ValueNetwork.__doc__


class GaussianCNNBaseline(TorchModule, baselines.GaussianCNNBaseline):
    __doc__ = baselines.GaussianCNNBaseline.__doc__


class GaussianMLPBaseline(TorchModule, baselines.GaussianMLPBaseline):
    __doc__ = baselines.GaussianMLPBaseline.__doc__


class GaussianGRUBaseline(TorchModule, baselines.GaussianGRUBaseline):
    __doc__ = baselines.GaussianGRUBaseline.__doc__


class GaussianLSTMBaseline(TorchModule, baselines.GaussianLSTMBaseline):
    __doc__ = baselines.GaussianLSTMBaseline.__doc__
