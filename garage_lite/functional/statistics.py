"""Running statistics for observations and rewards."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite.core import Configurable, configurable
from garage_lite.core.settings import Fraction, Positive


@configurable
class RunningMeanStd(Configurable):
    """The mean and variance of all values seen so far, merged batch by batch (Chan's method)."""

    shape: Sequence[int] = field(default=(), kw_only=False)

    state_fields = ("count", "mean", "var")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.count = 0
        self.mean = np.zeros(self.shape)
        self.var = np.ones(self.shape)

    @property
    def std(self) -> np.ndarray:
        """Never below 1e-4, so that it is safe to divide by."""
        return np.maximum(np.sqrt(self.var), 1e-4)

    def update(self, values: np.ndarray) -> None:
        """Take in values with any leading axes."""
        rows = np.asarray(values, np.float64).reshape(-1, *self.shape)
        if not len(rows):
            return
        self.count += len(rows)
        weight = len(rows) / self.count
        shift = rows.mean(axis=0) - self.mean
        self.mean = self.mean + weight * shift
        self.var = (1 - weight) * (self.var + weight * shift**2) + weight * rows.var(axis=0)

    def normalize(self, values: np.ndarray, clip: float = 10.0) -> np.ndarray:
        return np.clip((values - self.mean) / self.std, -clip, clip)


@configurable
class RewardScaler(Configurable):
    """Divides rewards by the spread of the discounted return.

    They are not centred, since a shift changes which policy is best when episodes can end.
    """

    discount: Fraction = 0.99
    clip: Positive = 10.0

    state_fields = ("statistics", "_returns")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.statistics = RunningMeanStd()
        self._returns: np.ndarray = np.zeros(0)

    def update(self, rewards: np.ndarray, ends: np.ndarray, counted: Any = ...) -> None:
        """Take in (time, env) arrays that go on from those of the last call.

        Args:
            counted: Flags the steps that move the statistics, by default all.
        """
        if self._returns.shape != rewards.shape[1:]:
            self._returns = np.zeros(rewards.shape[1:])
        returns = np.empty(rewards.shape)
        for env, running in enumerate(self._returns.tolist()):
            column = []  # Python floats are several times faster here than NumPy rows.
            for reward, end in zip(rewards[:, env].tolist(), ends[:, env].tolist(), strict=True):
                running = self.discount * running + reward
                column.append(running)
                if end:
                    running = 0.0
            returns[:, env], self._returns[env] = column, running
        self.statistics.update(returns[counted])

    def restart(self, envs: np.ndarray) -> None:
        """Clear the running returns of envs whose episodes were abandoned."""
        if self._returns.shape == envs.shape:
            self._returns[envs] = 0.0

    def scale(self, rewards: np.ndarray) -> np.ndarray:
        return np.clip(rewards / self.statistics.std, -self.clip, self.clip)
