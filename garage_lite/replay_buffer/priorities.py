"""Proportional prioritised sampling (Schaul et al. 2016)."""

import numpy as np

from garage_lite.core import State, Stateful
from garage_lite.core.state import capture

#: Wide nodes make a million leaves four NumPy steps deep, where a binary tree takes twenty.
_WIDTH = 32


class _Tree:
    """A segment tree of sums or minima. Each node reduces `_WIDTH` nodes of the level below.

    Parents are recomputed from their children, so rounding errors do not add up.
    """

    def __init__(self, n_leaves: int, reduce: np.ufunc, neutral: float) -> None:
        self._reduce = reduce.reduce
        self.levels: list[np.ndarray] = []
        while not self.levels or n_leaves > 1:
            n_leaves = -(-n_leaves // _WIDTH)
            self.levels.append(np.full((n_leaves, _WIDTH), neutral))

    @property
    def root(self) -> float:
        return float(self._reduce(self.levels[-1][0]))

    def set(self, leaves: np.ndarray, values: np.ndarray | float) -> None:
        for level in self.levels:
            level.reshape(-1)[leaves] = values
            leaves = leaves // _WIDTH
            if len(leaves) > len(level):
                leaves = np.arange(len(level))
            values = self._reduce(level[leaves], axis=1)


class Priorities(Stateful):
    """The priorities p of a buffer's slots. Slot i is drawn with P(i) = p_i^alpha / sum(p^alpha).

    A priority to the power `alpha` is called its *mass*.
    """

    def __init__(self, capacity: int, alpha: float) -> None:
        self._capacity, self._alpha = capacity, alpha
        self._highest = 1.0
        self._clear()

    @property
    def nbytes(self) -> int:
        levels = [*self._sums.levels, *self._least.levels]
        return self._values.nbytes + sum(level.nbytes for level in levels)

    def add(self, slots: np.ndarray) -> None:
        """New items get the highest priority so far, so that each is soon seen."""
        self._values[slots] = self._highest
        self._set(slots, self._highest**self._alpha)

    def update(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        # The floor keeps a chance for every transition to be drawn again.
        priorities = np.maximum(np.asarray(priorities, np.float64), 1e-6)
        self._highest = max(self._highest, float(priorities.max(initial=0.0)))
        self._values[slots] = priorities
        self._set(slots, priorities**self._alpha)

    def copy_from(self, other: "Priorities", ids: np.ndarray) -> None:
        """Take the priorities of these transitions from one of another capacity or alpha."""
        self._highest = other._highest
        self.update(ids % self._capacity, other._values[ids % other._capacity])

    def find(self, quantiles: np.ndarray) -> np.ndarray:
        """The slots at which the cumulative probability passes each value in [0, 1)."""
        remaining = quantiles.ravel() * self._sums.root
        nodes, rows = np.zeros(len(remaining), np.int64), np.arange(len(remaining))
        for level in reversed(self._sums.levels):
            children = level[nodes]
            bounds = children.cumsum(axis=1)
            # Rounding must not carry a draw past the last child that has any mass.
            remaining = np.clip(remaining, 0.0, np.nextafter(bounds[:, -1], 0.0))
            chosen = (bounds > remaining[:, None]).argmax(axis=1)
            remaining -= bounds[rows, chosen] - children[rows, chosen]
            nodes = nodes * _WIDTH + chosen
        return nodes.reshape(quantiles.shape)

    def probabilities(self, slots: np.ndarray) -> np.ndarray:
        return self._masses[slots] / self._sums.root

    def weights(self, slots: np.ndarray, beta: float) -> np.ndarray:
        """Importance weights (N * P(i))^-beta, divided by the largest in the buffer."""
        return (self._least.root / self._masses[slots]) ** beta

    def get_state(self) -> State:
        filled = slice(np.flatnonzero(self._masses).max(initial=-1) + 1)
        return {
            "masses": capture(self._masses[filled]),
            "values": capture(self._values[filled]),
            "alpha": self._alpha,
            "highest": self._highest,
        }

    def set_state(self, state: State) -> None:
        self._clear()
        self._highest = state["highest"]
        masses = state["masses"]
        slots = np.flatnonzero(masses)  # A buffer that has grown has empty slots in between.
        if "values" in state:
            self._values[slots] = state["values"][slots]
        else:  # Older snapshots hold only the masses.
            self._values[slots] = masses[slots] ** (1 / (self._alpha or 1))
        has_same_alpha = state.get("alpha", self._alpha) == self._alpha
        self._set(slots, masses[slots] if has_same_alpha else self._values[slots] ** self._alpha)

    @property
    def _masses(self) -> np.ndarray:
        return self._sums.levels[0].reshape(-1)

    def _clear(self) -> None:
        self._values = np.zeros(self._capacity)  # Before the power, so that alpha can change.
        self._sums = _Tree(self._capacity, np.add, 0.0)
        self._least = _Tree(self._capacity, np.minimum, np.inf)

    def _set(self, slots: np.ndarray, masses: np.ndarray | float) -> None:
        self._sums.set(slots, masses)
        self._least.set(slots, masses)
