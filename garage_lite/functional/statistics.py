"""Running statistics for observations and rewards."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, cast

import numpy as np

from garage_lite.core import Configurable, Tensor, configurable
from garage_lite.core.backend import backend_holding, is_torch_tensor
from garage_lite.core.settings import Fraction, Positive
from garage_lite.functional.returns import MOST_COLUMNS_IN_PYTHON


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
        """Take in values with any leading axes. A torch tensor stays on its device."""
        b = backend_holding(values)
        rows = np.asarray(values, np.float64) if b.name == "np" else cast(Tensor, values).double()
        if not len(rows := rows.reshape(-1, *self.shape)):
            return
        mean = rows.mean(0)
        mean, variance = b.arrays((mean, b.square(rows - mean).mean(0)))
        self.count += len(rows)
        weight, shift = len(rows) / self.count, mean - self.mean
        self.mean = self.mean + weight * shift
        self.var = (1 - weight) * (self.var + weight * shift**2) + weight * variance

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
        is_narrow = isinstance(rewards, np.ndarray) and len(self._returns) <= MOST_COLUMNS_IN_PYTHON
        follow = self._follow_columns if is_narrow else self._follow_rows
        self.statistics.update(follow(rewards, ends)[counted])

    def restart(self, envs: np.ndarray) -> None:
        """Clear the running returns of envs whose episodes were abandoned."""
        if self._returns.shape == envs.shape:
            self._returns[backend_holding(envs).numpy(envs)] = 0.0

    def scale(self, rewards: np.ndarray) -> np.ndarray:
        spread = float(self.statistics.std) if is_torch_tensor(rewards) else self.statistics.std
        return (rewards / spread).clip(-self.clip, self.clip)

    def _follow_rows(self, rewards: Tensor, ends: Tensor) -> Tensor:
        b, rows = backend_holding(rewards), []
        running = self._returns if b.name == "np" else b.tensor(self._returns)
        for reward, end in zip(rewards, ends, strict=True):
            rows.append(self.discount * running + reward)
            running = b.where(end, 0.0, rows[-1])
        self._returns = b.numpy(running).astype(np.float64)
        return b.stack(rows)

    def _follow_columns(self, rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
        returns = np.empty(rewards.shape)
        for env, running in enumerate(self._returns.tolist()):
            column = []
            for reward, end in zip(rewards[:, env].tolist(), ends[:, env].tolist(), strict=True):
                running = self.discount * running + reward
                column.append(running)
                if end:
                    running = 0.0
            returns[:, env], self._returns[env] = column, running
        return returns
