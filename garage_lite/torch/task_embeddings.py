"""Task-embedding networks as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import context_encoder, task_embeddings
from garage_lite.torch.native import TorchModule

__all__ = ["ContextEncoder", "FixedLatentPolicy", "TaskEmbeddingPolicy"]


class ContextEncoder(TorchModule, context_encoder.ContextEncoder):
    __doc__ = context_encoder.ContextEncoder.__doc__


class FixedLatentPolicy(TorchModule, task_embeddings.FixedLatentPolicy):
    __doc__ = task_embeddings.FixedLatentPolicy.__doc__


class TaskEmbeddingPolicy(TorchModule, task_embeddings.TaskEmbeddingPolicy):
    __doc__ = task_embeddings.TaskEmbeddingPolicy.__doc__
