"""Policies on latents, as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import task_embeddings
from garage_lite.torch.native import TorchModule

__all__ = ["FixedLatentPolicy", "TaskEmbeddingPolicy"]


class FixedLatentPolicy(TorchModule, task_embeddings.FixedLatentPolicy):
    __doc__ = task_embeddings.FixedLatentPolicy.__doc__


class TaskEmbeddingPolicy(TorchModule, task_embeddings.TaskEmbeddingPolicy):
    __doc__ = task_embeddings.TaskEmbeddingPolicy.__doc__
