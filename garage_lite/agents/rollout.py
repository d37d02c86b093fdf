"""Holds an on-policy agent's steps until there are enough to learn from."""

from garage_lite.core import State, Stateful, StepBatch, tree
from garage_lite.core.state import restore


class RolloutBuffer(Stateful):
    def __init__(self, buffer_size: int) -> None:
        self.buffer_size = buffer_size
        self._rows: list[dict[str, tree.Tree]] = []

    def __len__(self) -> int:
        return sum(row["rewards"].size for row in self._rows)

    @property
    def is_full(self) -> bool:
        return (
            bool(self._rows) and len(self._rows) * self._rows[0]["rewards"].size >= self.buffer_size
        )

    def add(self, row: StepBatch) -> None:
        if self._rows:  # An episode that was abandoned counts as cut off.
            self._rows[-1]["timeouts"] = self._rows[-1]["timeouts"] | (row.timesteps == 0)
        self._rows.append(row.to_transitions())

    def take(self) -> StepBatch:
        """Everything, which leaves it empty."""
        rows, self._rows = self._rows, []
        return StepBatch.from_transitions(**tree.concatenate(rows))

    def get_state(self) -> State:
        return {"steps": tree.concatenate(self._rows) if self._rows else None}

    def set_state(self, state: State) -> None:
        steps = restore(None, state["steps"])
        n_rows = 0 if steps is None else len(steps["rewards"])
        self._rows = [tree.index(steps, slice(t, t + 1)) for t in range(n_rows)]
