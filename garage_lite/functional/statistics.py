"""Running statistics for observations and rewards."""

from collections.abc import Sequence
from dataclasses import field
from types import EllipsisType

import numpy as np

from garage_lite.core import Configurable, Tensor, configurable
from garage_lite.core.backend import backend_holding, is_torch_tensor
from garage_lite.core.settings import Fraction, Positive
from garage_lite.functional.returns import MOST_COLUMNS_IN_PYTHON


@configurable
class RunningMeanStd(Configurable):
    """The mean and variance of all values seen so far, updated batch by batch.

    It merges each batch's own mean and variance into them, by the method of Chan et al. 1979.
    """

    shape: Sequence[int] = field(default=(), kw_only=False)

    state_fields = ("count", "mean", "var")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.count = 0
        self.mean = np.zeros(self.shape)
        self.var = np.ones(self.shape)

    @property
    def std(self) -> np.ndarray:
        """The standard deviation, but at least 1e-4, so that it is safe to divide by."""
        return np.maximum(np.sqrt(self.var), 1e-4)

    def update(self, values: Tensor) -> None:
        """Add values with any leading axes. A torch tensor is reduced on its own device."""
        b = backend_holding(values)
        rows = np.asarray(values, np.float64) if b.name == "np" else values.double()
        rows = rows.reshape(-1, *self.shape)
        if not len(rows):
            return
        mean = rows.mean(0)
        mean, variance = b.arrays((mean, b.square(rows - mean).mean(0)))
        self.count += len(rows)
        weight = len(rows) / self.count
        shift = mean - self.mean
        self.mean = self.mean + weight * shift
        self.var = (1 - weight) * (self.var + weight * shift**2) + weight * variance

    def normalize(self, values: np.ndarray, clip: float = 10.0) -> np.ndarray:
        """`(values - mean) / std`, clipped to the range from `-clip` to `clip`."""
        return np.clip((values - self.mean) / self.std, -clip, clip)


@configurable
class RewardScaler(Configurable):
    """Divides rewards by the standard deviation of a running discounted return.

    For each env it keeps `R = discount * R + reward`, which restarts with each episode, and tracks
    the standard deviation of R (Engstrom et al. 2020, arXiv:2005.12729). Rewards are not centred,
    since a shift changes which policy is best when episodes can end.
    """

    discount: Fraction = 0.99
    clip: Positive = 10.0

    state_fields = ("statistics", "_returns")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.statistics = RunningMeanStd()
        self._returns: np.ndarray = np.zeros(0)

    def update(
        self, rewards: np.ndarray, ends: np.ndarray, counted: np.ndarray | EllipsisType = ...
    ) -> None:
        """Update the statistics from (time, env) arrays that continue those of the last call.

        Args:
            counted: A flag for each step that is to count in the statistics. By default all do.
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
        """The rewards divided by the standard deviation, and clipped to ±`clip`."""
        spread = float(self.statistics.std) if is_torch_tensor(rewards) else self.statistics.std
        return (rewards / spread).clip(-self.clip, self.clip)

    def _follow_rows(self, rewards: Tensor, ends: Tensor) -> Tensor:
        """The running return after each step, computed for all envs at once."""
        b, rows = backend_holding(rewards), []
        running = self._returns if b.name == "np" else b.tensor(self._returns)
        for reward, end in zip(rewards, ends, strict=True):
            rows.append(self.discount * running + reward)
            running = b.where(end, 0.0, rows[-1])
        self._returns = b.numpy(running).astype(np.float64)
        return b.stack(rows)

    def _follow_columns(self, rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """As `_follow_rows`, but env by env in Python floats, which is faster for few envs."""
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
