"""The windows of recent observations that TE-PPO's inference network sees."""

import numpy as np

from garage_lite.core import Stateful


class ObservationWindows(Stateful):
    """Keeps each env's last observations between batches, since an episode may span several."""

    state_fields = ("_earlier",)

    def __init__(self, length: int) -> None:
        self.length = length
        self._earlier = np.zeros((0, 0, 0), np.float32)

    def follow(self, observations: np.ndarray, timesteps: np.ndarray) -> np.ndarray:
        """Each step's last `length` observations, joined into one vector with the oldest first.

        The shape goes from (time, env, size) to (time, env, length * size). Near the start of an
        episode, its first observation is repeated to fill the window.
        """
        n_times, n_envs = timesteps.shape
        if self._earlier.shape != (self.length - 1, *observations.shape[1:]):
            self._earlier = np.repeat(observations[:1], self.length - 1, axis=0)
        rows = np.concatenate([self._earlier, observations], dtype=np.float32)
        self._earlier = rows[n_times:].copy()
        ages = np.minimum(np.arange(self.length)[::-1], timesteps[..., None])
        times = np.arange(n_times)[:, None, None] + self.length - 1 - ages
        return rows[times, np.arange(n_envs)[:, None]].reshape(n_times, n_envs, -1)
