"""One policy with a set of weights for each of several tasks."""

import math
from collections.abc import Mapping

import numpy as np

from garage_lite.components.batch_norm import BatchNormalized
from garage_lite.components.convolutions import Convolutional
from garage_lite.components.policies import NetworkPolicy
from garage_lite.components.policy import Policy
from garage_lite.core import Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution

#: The trainable variables by name, each with a first axis for the tasks.
Stacked = dict[str, Tensor]


def takes_stacked_weights(policy: object) -> bool:
    """Whether one forward pass can serve all tasks, as that of a built-in MLP can."""
    return (
        isinstance(policy, NetworkPolicy)
        and not (isinstance(policy, Convolutional) or policy.recurrent)
        and not (isinstance(policy, BatchNormalized) and policy._argument("batch_normalization"))
        and policy._forward_obstacle() is None
    )


def unflatten(policy: Policy, param_values: np.ndarray) -> Stacked:
    """Split a matrix, with a row like `get_param_values()` for each task, into the variables."""
    stacked, start = {}, 0
    for name, variable in policy.named_variables(trainable_only=True).items():
        stop = start + math.prod(variable.shape)
        stacked[name] = param_values[:, start:stop].reshape(-1, *variable.shape).copy()
        start = stop
    return stacked


def rows_for_twin(policy: object, param_values: np.ndarray) -> np.ndarray:
    """Convert rows of a policy's `get_param_values()` to the layout of its NumPy twin, `policy`.

    The layouts can differ: the twin lacks the variables that a subclass added, and includes
    those that are frozen in the original. The frozen ones keep their present values.
    """
    if not isinstance(policy, Policy):
        return param_values
    sizes = policy._original_sizes()
    if sizes is None:
        return param_values
    given, start = {}, 0
    for name, size in sizes:
        given[name] = param_values[:, start : start + size]
        start += size
    own, n_rows = policy.named_variables(trainable_only=True).items(), len(param_values)
    return np.hstack([given.get(n, np.tile(array.ravel(), (n_rows, 1))) for n, array in own])


def broadcastable(weights: Mapping[str, Tensor]) -> Stacked:
    """Shape stacked weights so that they broadcast over observations of shape (task, n, ...).

    Kernels stay as they are, since a matrix product already treats the first axis as a batch.
    """
    return {name: w if name.endswith("_kernel") else w[:, None] for name, w in weights.items()}


def call_stacked(policy: Policy, weights: Stacked, observations: Tree) -> Distribution:
    """The differentiable distribution for observations of shape (task, n, ...)."""
    b = policy.backend
    if takes_stacked_weights(policy):
        return b.call_with(policy, broadcastable(weights), observations)
    each = [
        b.call_with(policy, *tree.index((weights, observations), task)).parameters
        for task in range(tree.leaves(observations)[0].shape[0])
    ]
    return policy.distribution(b, **tree.map_leaves(lambda *rows: b.stack(rows), *each))
