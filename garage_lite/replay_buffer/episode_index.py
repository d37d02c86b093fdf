"""Knows how far each stored transition's episode goes on."""

import numpy as np

from garage_lite.core import Stateful, StepBatch
from garage_lite.replay_buffer.columns import Ring

_OPEN = -1


class EpisodeIndex(Stateful):
    """The transition after number `i` in the same env is number `i + n_envs`."""

    state_fields = ("_remaining", "_first_ids", "_next_timesteps")

    def __init__(self, capacity: int, n_envs: int) -> None:
        self._capacity, self._n_envs = capacity, n_envs
        self._remaining = Ring(capacity, (), np.int32)
        self._first_ids = np.arange(n_envs)
        self._next_timesteps = np.zeros(n_envs, np.int64)

    @property
    def nbytes(self) -> int:
        return self._remaining.nbytes

    def append(self, steps: StepBatch, first_id: int) -> None:
        n_envs, ends = self._n_envs, steps.ends
        oldest = first_id + len(steps) - self._capacity
        self._remaining.append(np.full(len(steps), _OPEN, np.int32))
        # An env that does not go on where it was, as after a restart, has had its episode cut off.
        for env in (steps.timesteps[0] != self._next_timesteps).nonzero()[0].tolist():
            self._close(env, first_id + env - n_envs, oldest)
        for position in ends.ravel().nonzero()[0].tolist():
            self._close(position % n_envs, first_id + position, oldest)
        self._next_timesteps = (steps.timesteps[-1] + 1) * ~ends[-1]

    def copy_newest(self, other: "EpisodeIndex") -> None:
        self._remaining.copy_newest(other._remaining)
        self._first_ids, self._next_timesteps = other._first_ids, other._next_timesteps

    def n_remaining(self, ids: np.ndarray, n_added: int) -> np.ndarray:
        """How many stored transitions follow each one within its episode."""
        known = self._remaining[ids]
        return np.where(known == _OPEN, (n_added - 1 - ids) // self._n_envs, known)

    def _close(self, env: int, last_id: int, oldest: int) -> None:
        ids = np.arange(last_id, max(self._first_ids[env], oldest) - 1, -self._n_envs)
        self._remaining[ids] = np.arange(len(ids))
        self._first_ids[env] = last_id + self._n_envs
