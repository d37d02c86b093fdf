"""The adapter that garage's TensorFlow scripts used until 2020."""

from garage_lite.compat.tf.envs.base import TfEnv

__all__ = ["TfEnv"]
