"""PEARL's networks in NumPy. Their logic is in `garage_lite.components`."""

from garage_lite.components import context
from garage_lite.np.native import NumpyModule

__all__ = ["ConditionedPolicy", "ContextEncoder"]


class ConditionedPolicy(NumpyModule, context.ConditionedPolicy):
    __doc__ = context.ConditionedPolicy.__doc__


class ContextEncoder(NumpyModule, context.ContextEncoder):
    __doc__ = context.ContextEncoder.__doc__
