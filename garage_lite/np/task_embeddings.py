"""Policies on latents, in NumPy, for acting. Their logic is in `garage_lite.components`."""

from garage_lite.components import task_embeddings
from garage_lite.np.native import NumpyModule

__all__ = ["FixedLatentPolicy", "TaskEmbeddingPolicy"]


class FixedLatentPolicy(NumpyModule, task_embeddings.FixedLatentPolicy):
    __doc__ = task_embeddings.FixedLatentPolicy.__doc__


class TaskEmbeddingPolicy(NumpyModule, task_embeddings.TaskEmbeddingPolicy):
    __doc__ = task_embeddings.TaskEmbeddingPolicy.__doc__
