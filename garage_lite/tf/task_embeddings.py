"""Policies on latents, as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import task_embeddings
from garage_lite.tf.native import TFModule

__all__ = ["FixedLatentPolicy", "TaskEmbeddingPolicy"]


class FixedLatentPolicy(TFModule, task_embeddings.FixedLatentPolicy):
    __doc__ = task_embeddings.FixedLatentPolicy.__doc__


class TaskEmbeddingPolicy(TFModule, task_embeddings.TaskEmbeddingPolicy):
    __doc__ = task_embeddings.TaskEmbeddingPolicy.__doc__
