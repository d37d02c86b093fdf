"""The real transitions that a dynamics model learns from."""

import functools
from typing import NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvSpec, State, Stateful, StepBatch, tree
from garage_lite.replay_buffer import ReplayBuffer

#: A prediction has diverged if it lies outside the observed range by this many times its width.
_RANGES_TO_DIVERGENCE = 10.0


class Rows(NamedTuple):
    """Transitions, with observations and actions flattened."""

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    rewards: np.ndarray
    terminals: np.ndarray
    timesteps: np.ndarray


class RealData(Stateful):
    """The newest transitions, and which of them each member holds out for validation."""

    state_fields = ("buffer", "_split_seed")

    def __init__(self, sizes: tuple[int, int], buffer_size: int, split_seed: int) -> None:
        observations, actions = (spaces.Box(-np.inf, np.inf, (size,)) for size in sizes)
        spec = EnvSpec(observations, actions)
        self.buffer = ReplayBuffer(spec, buffer_size, extras={"timesteps": ()})
        self._split_seed = split_seed

    def __len__(self) -> int:
        return len(self.buffer)

    def add(self, rows: Rows) -> None:
        columns = tree.index(rows._asdict(), np.s_[:, None])
        # Each row is stored as an episode of its own, since rows need not be consecutive.
        timeouts = np.ones_like(columns["terminals"])
        steps = StepBatch.from_transitions(**columns, timeouts=timeouts)
        self.buffer.add(steps, timesteps=columns["timesteps"])
        self._drop_cache()

    def resize(self, buffer_size: int) -> None:
        self.buffer.buffer_size = buffer_size
        self._drop_cache()

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._drop_cache()

    @functools.cached_property
    def rows(self) -> Rows:
        """All stored transitions, oldest first."""
        stored = self.buffer.transitions()
        extras: tree.Tree = stored.extras
        return Rows(
            stored.observations,
            stored.actions,
            stored.next_observations,
            stored.rewards,
            stored.discounts == 0,
            extras["timesteps"],
        )

    @functools.cached_property
    def plausible_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on observations, far beyond all that were seen."""
        seen = np.concatenate([self.rows.observations, self.rows.next_observations])
        low, high = seen.min(0), seen.max(0)
        margin = _RANGES_TO_DIVERGENCE * np.where(high > low, high - low, 1)
        return low - margin, high + margin

    def held_out(self, num_models: int, share: float) -> np.ndarray:
        """Flags of shape (members, rows) for validation. The flags of a row never change."""
        end, size = self.buffer.n_added, self.buffer.buffer_size
        by_slot = np.random.default_rng(self._split_seed).random((min(end, size), num_models))
        draws = by_slot[np.arange(end - len(self), end) % size]
        return np.less(draws.T, share)

    def new_generator(self) -> np.random.Generator:
        """A generator whose seed changes only with new data, so that a resumed fit draws alike."""
        return np.random.default_rng([self._split_seed, self.buffer.n_added])

    def _drop_cache(self) -> None:
        for name in ("rows", "plausible_range"):
            vars(self).pop(name, None)
