"""The base of garage's older buffers, which hold episodes of one fixed length."""

import abc
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.core import ConfigError, EnvSpec


class ReplayBuffer(abc.ABC):
    """Gathers steps into episodes of `time_horizon` steps, and keeps the newest.

    A subclass's `sample` finds them in `_buffer`, which has an array of shape (episode, time, ...)
    for each key. The first `_current_size` episodes are filled.
    """

    def __init__(self, env_spec: EnvSpec, size_in_transitions: int, time_horizon: int) -> None:
        del env_spec  # The first steps give the shapes.
        self._time_horizon = time_horizon
        self._size = int(size_in_transitions // time_horizon)
        if self._size < 1:
            raise ConfigError(
                f"size_in_transitions ({size_in_transitions}) must be at least time_horizon "
                f"({time_horizon})."
            )
        self._buffer: dict[str, np.ndarray] = {}
        self._pending_steps: list[dict[str, np.ndarray]] = []
        self._n_episodes_added = 0

    @abc.abstractmethod
    def sample(self, batch_size: int) -> Any:
        """Draw transitions."""

    @property
    def full(self) -> bool:
        return self._n_episodes_added >= self._size

    @property
    def n_transitions_stored(self) -> int:
        return self._current_size * self._time_horizon

    def add_transition(self, **kwargs: ArrayLike) -> None:
        """Take the next step of a single env."""
        self.add_transitions(**{key: np.asarray(value)[None] for key, value in kwargs.items()})

    def add_transitions(self, **kwargs: ArrayLike) -> None:
        """Take the next step of several envs, with a row for each."""
        self._pending_steps.append({key: np.array(rows) for key, rows in kwargs.items()})
        if len(self._pending_steps) == self._time_horizon:
            self.store_episode()
            self._pending_steps = []

    def store_episode(self) -> None:
        """Keep the gathered steps as an episode for each env, in place of the oldest."""
        for key in self._pending_steps[0]:
            episodes = np.stack([step[key] for step in self._pending_steps], axis=1)
            if key not in self._buffer:
                shape = (self._size, self._time_horizon, *episodes.shape[2:])
                self._buffer[key] = np.zeros(shape, episodes.dtype)
            numbers = self._n_episodes_added + np.arange(len(episodes))
            self._buffer[key][numbers % self._size] = episodes
        self._n_episodes_added += len(episodes)

    @property
    def _current_size(self) -> int:
        return min(self._n_episodes_added, self._size)
