"""garage's TensorFlow baselines."""

from garage_lite.compat.tf.baselines.continuous_mlp_baseline import ContinuousMLPBaseline
from garage_lite.compat.tf.baselines.gaussian_cnn_baseline import GaussianCNNBaseline
from garage_lite.compat.tf.baselines.gaussian_mlp_baseline import GaussianMLPBaseline

__all__ = ["ContinuousMLPBaseline", "GaussianCNNBaseline", "GaussianMLPBaseline"]
