"""Where garage kept its TensorFlow trainer in 2019 and 2020."""

from garage_lite.compat.experiment.local_runner import LocalTFRunner

__all__ = ["LocalTFRunner"]
