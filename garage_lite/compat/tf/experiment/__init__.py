"""Where the releases of 2019 and 2020 have TensorFlow's trainer."""

from garage_lite.compat.experiment.local_runner import LocalTFRunner

__all__ = ["LocalTFRunner"]
