"""PEARL's networks as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import context
from garage_lite.torch.native import TorchModule

__all__ = ["ConditionedPolicy", "ContextEncoder"]


class ConditionedPolicy(TorchModule, context.ConditionedPolicy):
    __doc__ = context.ConditionedPolicy.__doc__


class ContextEncoder(TorchModule, context.ContextEncoder):
    __doc__ = context.ContextEncoder.__doc__
