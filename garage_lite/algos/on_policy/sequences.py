"""Arranges a `StepBatch` in rows: single steps, or sequences of steps for recurrent networks."""

from typing import Any

import numpy as np

from garage_lite.components import MemoryAndActions, Policy, ValueNetwork, WithMemory
from garage_lite.components.policies import NetworkPolicy
from garage_lite.core import ConfigError, Stateful, StepBatch, Tensor, tree
from garage_lite.core.backend import backend_holding
from garage_lite.core.tree import Tree


class Layout:
    """Turns (time, env, ...) arrays into rows and back: steps, or sequences of `length` steps."""

    def __init__(self, steps: StepBatch, length: int | None) -> None:
        self._n_times, self._n_envs = steps.rewards.shape
        self.length = None if length is None else min(length, self._n_times)
        if self.length and self._n_times % self.length:
            raise ConfigError(
                f"Each env gives {self._n_times} steps a batch, which sequence_length ({length}) "
                "does not divide. Make batch_size a multiple of n_envs * sequence_length."
            )

    def to_rows(self, arrays: Tree) -> Tree:
        return to_rows(arrays, self.length)

    def from_rows(self, rows: np.ndarray) -> np.ndarray:
        if self.length is None:
            return rows.reshape(self._n_times, self._n_envs, *rows.shape[1:])
        split = rows.reshape(-1, self._n_envs, *rows.shape[1:]).swapaxes(1, 2)
        return split.reshape(self._n_times, self._n_envs, *rows.shape[2:])


def to_rows(arrays: Tree, length: int | None) -> Tree:
    if length is None:
        return tree.merge_leading(arrays)
    split = tree.map_leaves(lambda x: x.reshape(len(x) // length, length, *x.shape[1:]), arrays)
    return tree.merge_leading(tree.map_leaves(lambda x: x.swapaxes(1, 2), split))


def memory_size(network: object) -> int:
    return network.memory_size if isinstance(network, Policy | ValueNetwork) else 0


class MemoryTracker(Stateful):
    """Recomputes a recurrent network's memory (its hidden state) over consecutive batches.

    Batches do not store the memory, and an episode may span several of them.
    """

    state_fields = ("_memory",)

    def __init__(self, network: Any) -> None:
        self._network = network
        self.size = memory_size(network)
        self._sees_actions = isinstance(network, NetworkPolicy) and network.sees_previous_action
        self._memory = np.zeros((0, self.size), np.float32)

    def follow(self, steps: StepBatch, layout: Layout) -> tuple[Tree, Tensor]:
        """Run the network over the next batch. Without recurrence, both results are None.

        Returns:
            The memory before each row, and the memory after each step as (time, env, size).
        """
        if not self.size or layout.length is None:
            return None, None
        if len(self._memory) != steps.n_envs:
            self._memory = np.zeros((steps.n_envs, self.size), np.float32)
        b = backend_holding(steps.rewards)
        before, after = [], []
        memory = b.tensor(self._memory)
        columns = steps.observations, steps.timesteps == 0, steps.actions
        for start in range(0, len(steps.rewards), layout.length):
            span = tree.index(columns, slice(start, start + layout.length))
            observations, starts, actions = tree.map_leaves(lambda x: x.swapaxes(0, 1), span)
            if self._sees_actions:
                memory = MemoryAndActions(memory, actions)
            before.append(memory)
            after.append(self._network.infer("memories", WithMemory(observations, memory, starts)))
            memory = after[-1][:, -1]
        self._memory = b.numpy(memory).copy()
        rows = tree.map_leaves(lambda *parts: b.concat(parts, 0), *before)
        return rows, layout.from_rows(b.concat(after, 0))
