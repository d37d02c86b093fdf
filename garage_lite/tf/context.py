"""PEARL's networks as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import context
from garage_lite.tf.native import TFModule

__all__ = ["ConditionedPolicy", "ContextEncoder"]


class ConditionedPolicy(TFModule, context.ConditionedPolicy):
    __doc__ = context.ConditionedPolicy.__doc__


class ContextEncoder(TFModule, context.ContextEncoder):
    __doc__ = context.ContextEncoder.__doc__
