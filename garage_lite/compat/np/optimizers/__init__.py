"""Helpers for optimizers."""

from garage_lite.compat.np.optimizers.minibatch_dataset import BatchDataset

__all__ = ["BatchDataset"]
