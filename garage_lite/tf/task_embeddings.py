"""Task-embedding networks as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import context_encoder, task_embeddings
from garage_lite.tf.native import TFModule

__all__ = ["ContextEncoder", "FixedLatentPolicy", "TaskEmbeddingPolicy"]


class ContextEncoder(TFModule, context_encoder.ContextEncoder):
    __doc__ = context_encoder.ContextEncoder.__doc__


class FixedLatentPolicy(TFModule, task_embeddings.FixedLatentPolicy):
    __doc__ = task_embeddings.FixedLatentPolicy.__doc__


class TaskEmbeddingPolicy(TFModule, task_embeddings.TaskEmbeddingPolicy):
    __doc__ = task_embeddings.TaskEmbeddingPolicy.__doc__
