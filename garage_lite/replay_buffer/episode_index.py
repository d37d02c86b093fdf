"""Tracks how many steps of its episode follow each stored transition."""

import numpy as np

from garage_lite.core import Stateful, StepBatch
from garage_lite.replay_buffer.columns import Ring

#: Stands for the number of remaining steps while an episode has not ended.
_OPEN = -1
# So many steps are numbered at once, since a dataset may be one episode of millions of steps.
_BLOCK = 2**15
#: An array of `_OPEN` that is long enough for any batch. It is a view of a single number.
_ALL_OPEN = np.broadcast_to(np.int32(_OPEN), 2**40)


class EpisodeIndex(Stateful):
    """The number of steps that remain in each transition's episode, for n-step returns and HER.

    The envs take turns, so the step after transition `i` is transition `i + n_envs`.
    """

    state_fields = ("_remaining", "_first_ids", "_next_timesteps")

    def __init__(self, capacity: int, n_envs: int) -> None:
        self._capacity, self._n_envs = capacity, n_envs
        self._remaining = Ring(capacity, (), np.int32)
        self._first_ids = np.arange(n_envs)
        self._next_timesteps = np.zeros(n_envs, np.int64)

    @property
    def nbytes(self) -> int:
        return self._remaining.nbytes

    @property
    def is_between_episodes(self) -> bool:
        return not self._next_timesteps.any()

    def append(self, steps: StepBatch, first_id: int) -> None:
        n_envs, count = self._n_envs, len(steps)
        timesteps, is_last = steps.timesteps, steps.ends.ravel()
        oldest = first_id + count - self._capacity
        self._remaining.append(_ALL_OPEN[:count])
        # An env that does not go on where it was, as after a restart, has had its episode cut off.
        if timesteps[0].tolist() != self._next_timesteps.tolist():
            for env in np.flatnonzero(timesteps[0] != self._next_timesteps).tolist():
                self._close(env, first_id + env - n_envs, oldest)
        self._next_timesteps = timesteps[-1] + 1
        for position in is_last.nonzero()[0].tolist():
            self._close(position % n_envs, first_id + position, oldest)
            if position >= count - n_envs:
                self._next_timesteps[position % n_envs] = 0

    def copy_newest(self, other: "EpisodeIndex") -> None:
        self._remaining.copy_newest(other._remaining)
        self._first_ids, self._next_timesteps = other._first_ids, other._next_timesteps

    def share_among(self, n_envs: int, first_id: int) -> None:
        """After the whole episodes of one env, take the steps of several."""
        self._n_envs, self._first_ids = n_envs, first_id + np.arange(n_envs)
        self._next_timesteps = np.zeros(n_envs, np.int64)

    def n_remaining(self, ids: np.ndarray, n_added: int) -> np.ndarray:
        """How many stored transitions follow each one within its episode."""
        known = self._remaining[ids]
        return np.where(known == _OPEN, (n_added - 1 - ids) // self._n_envs, known)

    def _close(self, env: int, last_id: int, oldest: int) -> None:
        """End an env's episode at `last_id`, and number its stored steps backwards from there."""
        length = (last_id - max(int(self._first_ids[env]), oldest)) // self._n_envs + 1
        for start in range(0, length, _BLOCK):
            remaining = np.arange(start, min(start + _BLOCK, length))
            self._remaining[last_id - remaining * self._n_envs] = remaining
        self._first_ids[env] = last_id + self._n_envs
