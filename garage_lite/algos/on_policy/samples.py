"""A batch of steps, made ready for an on-policy update."""

import math
from typing import NamedTuple

from garage_lite.algos.on_policy.sequences import to_rows
from garage_lite.components.recurrence import WithMemory
from garage_lite.core import ConfigError, Tensor, tree
from garage_lite.core.tree import Tree


class Samples(NamedTuple):
    """What the on-policy hooks get: arrays with a row for each step.

    With a recurrent network, each row is a sequence of steps instead.

    Attributes:
        log_probs: The log-probabilities of the actions, under the policy that took them.
        returns: The baseline's targets: the advantages plus its values.
        starts: With recurrence, which steps begin an episode.
        memories: The policy's and the baseline's memory before each row, if they have any.
        extras: Further columns by name, from `with_extras`.
    """

    observations: Tree
    actions: Tree
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    starts: Tensor = None
    memories: tuple[Tensor, Tensor] = (None, None)
    extras: Tree = None

    @property
    def policy_inputs(self) -> Tree:
        """What to call the policy on: the observations, with its memory if it has one."""
        return self._with_memory(self.memories[0])

    @property
    def baseline_inputs(self) -> Tree:
        """What to call the baseline on: the observations, with its memory if it has one."""
        return self._with_memory(self.memories[1])

    def with_extras(self, **columns: Tree) -> "Samples":
        """Add arrays of shape (time, env, ...) to `extras`. Each minibatch gets its own rows."""
        n_steps = math.prod(self.returns.shape)
        for name, array in tree.named_leaves(columns):
            if array.ndim < 2 or array.shape[0] * array.shape[1] != n_steps:
                raise ConfigError(
                    f"{name} has the shape {array.shape}, but needs (time, env, ...), with "
                    f"{n_steps} steps in all."
                )
        return self._replace(extras={**(self.extras or {}), **self.as_rows(columns)})

    def as_rows(self, arrays: Tree) -> Tree:
        """Arrays of shape (time, env, ...), laid out in rows as these samples are."""
        return to_rows(arrays, None if self.starts is None else self.starts.shape[1])

    def _for_forward_pass(self) -> "Samples":
        """The same samples without the columns that the networks do not read."""
        return self._replace(log_probs=None, advantages=None, returns=None, extras=None)

    def _with_memory(self, memory: Tensor) -> Tree:
        if memory is None:
            return self.observations
        return WithMemory(self.observations, memory, self.starts)
