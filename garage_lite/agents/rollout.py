"""Holds an on-policy agent's steps until there are enough to learn from."""

import math

from garage_lite.core import State, Stateful, StepBatch, tree
from garage_lite.core.state import restore


class RolloutBuffer(Stateful):
    def __init__(self, buffer_size: int) -> None:
        self.buffer_size = buffer_size
        self._parts: list[dict[str, tree.Tree]] = []
        self._size = 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RolloutBuffer):
            return NotImplemented
        is_as_large = self.buffer_size == other.buffer_size
        return is_as_large and tree.equal(self.get_state(), other.get_state())

    __hash__ = object.__hash__  # It is hashed by identity, as a replay buffer is.

    def __len__(self) -> int:
        return self._size

    @property
    def is_full(self) -> bool:
        return self._size >= self.buffer_size

    def add(self, steps: StepBatch) -> None:
        if self._parts:  # An episode that was abandoned counts as cut off.
            self._parts[-1]["timeouts"][-1] |= steps.timesteps[0] == 0
        self._parts.append({**steps.to_transitions(), "timeouts": steps.timeouts.copy()})
        self._size += len(steps)

    def take(self) -> StepBatch:
        """Return the steps and empty the buffer. Steps past a multiple of `buffer_size` are lost.

        Learning from them now would compile the update again for each new size, and by the next
        update they would be off-policy.
        """
        steps = tree.concatenate(self._parts)
        surplus = self._size % self.buffer_size if self.is_full else 0
        n_rows = (self._size - surplus) / steps["rewards"].shape[1]
        self._parts, self._size = [], 0
        return StepBatch.from_transitions(**tree.index(steps, slice(math.ceil(n_rows))))

    def get_state(self) -> State:
        return {"steps": tree.concatenate(self._parts) if self._parts else None}

    def set_state(self, state: State) -> None:
        steps = restore(None, state["steps"])
        self._parts, self._size = ([], 0) if steps is None else ([steps], steps["rewards"].size)
