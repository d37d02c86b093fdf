"""Observation statistics in float64, beside the float32 variables that a network reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from garage_lite.core import State, Tensor
from garage_lite.functional import RunningMeanStd

if TYPE_CHECKING:
    from garage_lite.components.component import Component


class ExactStatistics:
    """In float32, one more observation soon moves a mean by less than its rounding.

    The variables still have the last word: one that was overwritten replaces its exact value.

    Args:
        names: Those of the owner's variables for the mean, the standard deviation and the count.
    """

    def __init__(self, owner: "Component", names: Sequence[str], shape: tuple[int, ...]) -> None:
        self._owner, self._names, self._running = owner, names, RunningMeanStd(shape)

    def update(self, values: Tensor) -> None:
        running, b = self._running, self._owner.backend
        running.mean, running.var, running.count = self._present()
        running.update(values)
        for name, value in zip(self._names, self._rounded(), strict=True):
            b.assign(getattr(self._owner, name), value)

    def to_state(self) -> State:
        mean, var, count = self._present()
        return {"mean": mean.copy(), "var": var.copy(), "count": count}

    def load(self, state: State | None) -> None:
        """Without a state, it goes on from the variables."""
        running = self._running = RunningMeanStd(self._running.shape)
        if state is not None:
            running.mean, running.var = (np.array(state[k], np.float64) for k in ("mean", "var"))
            running.count = int(state["count"])

    def _rounded(self) -> list[np.ndarray]:
        running = self._running
        return [np.asarray(x, np.float32) for x in (running.mean, running.std, running.count)]

    def _present(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The exact mean, variance and count, but for those whose variable says otherwise."""
        owner, running = self._owner, self._running
        mean, std, count = held = owner.backend.read([getattr(owner, n) for n in self._names])
        same = [a.tobytes() == b.tobytes() for a, b in zip(held, self._rounded(), strict=True)]
        return (
            running.mean if same[0] else mean.astype(np.float64),
            running.var if same[1] else np.square(std, dtype=np.float64),
            running.count if same[2] else int(count),
        )
