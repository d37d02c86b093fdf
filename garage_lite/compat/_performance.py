"""The statistics of episodes that garage logs, such as `Evaluation/AverageReturn`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np

from garage_lite import core
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.core import tabular

_UNNAMED_TASK = "__unnamed_task__"


@dataclasses.dataclass(frozen=True)
class Performance:
    """The outcomes of some episodes. Each field is a vector with an entry for each episode.

    Attributes:
        successes: None if the env's infos have no "success".
    """

    returns: np.ndarray
    discounted_returns: np.ndarray
    terminations: np.ndarray
    successes: np.ndarray | None = None

    @classmethod
    def of(cls, batch: EpisodeBatch | core.EpisodeBatch, discount: float) -> Self:
        starts = _starts(batch)
        rewards = np.asarray(batch.rewards, np.float64)
        timesteps = np.arange(len(rewards)) - np.repeat(starts, batch.lengths)
        weights = float(discount) ** np.arange(np.max(batch.lengths, initial=0))

        def at_any_step(flags: np.ndarray) -> np.ndarray:
            return np.logical_or.reduceat(flags.any(axis=tuple(range(1, flags.ndim))), starts)

        success = batch.env_infos.get("success")
        return cls(
            np.add.reduceat(rewards, starts),
            np.add.reduceat(rewards * weights[timesteps], starts),
            at_any_step(batch.terminals),
            None if success is None else at_any_step(success.astype(bool)),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the episodes of all parts. `successes` is None unless every part has them."""
        successes = [part.successes for part in parts if part.successes is not None]
        return cls(
            np.concatenate([part.returns for part in parts]),
            np.concatenate([part.discounted_returns for part in parts]),
            np.concatenate([part.terminations for part in parts]),
            np.concatenate(successes) if len(successes) == len(parts) else None,
        )

    def select(self, chosen: np.ndarray) -> Self:
        """Only the episodes that a mask or an array of indices picks."""
        return type(self)(
            self.returns[chosen],
            self.discounted_returns[chosen],
            self.terminations[chosen],
            None if self.successes is None else self.successes[chosen],
        )

    def record(self, itr: int, prefix: str = "Evaluation") -> None:
        """Put the columns into `tabular`. Without episodes, every statistic is NaN."""
        statistics: dict[str, tuple[Callable[[np.ndarray], float], np.ndarray | None]] = {
            "AverageDiscountedReturn": (np.mean, self.discounted_returns),
            "AverageReturn": (np.mean, self.returns),
            "StdReturn": (np.std, self.returns),
            "MaxReturn": (np.max, self.returns),
            "MinReturn": (np.min, self.returns),
            "TerminationRate": (np.mean, self.terminations),
            "SuccessRate": (np.mean, self.successes),
        }
        tabular.record(f"{prefix}/Iteration", itr)
        tabular.record(f"{prefix}/NumEpisodes", len(self.returns))
        for column, (reduce, values) in statistics.items():
            if not len(self.returns):
                tabular.record(f"{prefix}/{column}", np.nan)
            elif values is not None:
                tabular.record(f"{prefix}/{column}", float(reduce(values)))

    def record_by_task(
        self, itr: int, tasks: Sequence[str], logged: Sequence[str] | None = None
    ) -> None:
        """Record each task under its name, and then all episodes under "Average".

        Args:
            tasks: The name of each episode's task.
            logged: The tasks that get columns. By default, those that had an episode.
        """
        names = np.array(tasks, object)
        for name in dict.fromkeys(tasks if logged is None else logged):
            self.select(names == name).record(itr, name)
        self.record(itr, "Average")


def task_names(
    batch: EpisodeBatch | core.EpisodeBatch, name_map: Mapping[int, str] | None
) -> list[str]:
    """The task of each episode, from `task_name` or `task_id` in the info of its first step."""
    infos, starts = batch.env_infos, _starts(batch)
    if "task_name" in infos:
        return infos["task_name"][starts].tolist()
    if "task_id" in infos:
        ids = infos["task_id"][starts].tolist()
        return [(name_map or {}).get(task, f"Task #{task}") for task in ids]
    return [_UNNAMED_TASK] * len(starts)


def _starts(batch: EpisodeBatch | core.EpisodeBatch) -> np.ndarray:
    """The row of each episode's first step."""
    lengths = np.asarray(batch.lengths, np.intp)
    return np.cumsum(lengths) - lengths
