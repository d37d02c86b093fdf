"""Task-embedding networks in NumPy, for acting. Their logic is in `garage_lite.components`."""

from garage_lite.components import context_encoder, task_embeddings
from garage_lite.np.native import NumpyModule

__all__ = ["ContextEncoder", "FixedLatentPolicy", "TaskEmbeddingPolicy"]


class ContextEncoder(NumpyModule, context_encoder.ContextEncoder):
    __doc__ = context_encoder.ContextEncoder.__doc__


class FixedLatentPolicy(NumpyModule, task_embeddings.FixedLatentPolicy):
    __doc__ = task_embeddings.FixedLatentPolicy.__doc__


class TaskEmbeddingPolicy(NumpyModule, task_embeddings.TaskEmbeddingPolicy):
    __doc__ = task_embeddings.TaskEmbeddingPolicy.__doc__
