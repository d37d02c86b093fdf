"""What a tracker is told of a run, and what it must do."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from garage_lite.experiment.logs.progress_csv import ProgressCsv

Values: TypeAlias = Mapping[str, int | float | str]
Ending: TypeAlias = Literal["finished", "interrupted", "failed"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrackedRun:
    """What a tracker knows of a run.

    Attributes:
        id: The run's id, which stays the same when it resumes. A branch has its own.
        folder: Gives the run's folder, which can change in mid-run.
        config: Gives the contents of config.json, which can change too.
        n_lost_rows: How many epochs the table lacks, if someone has removed their rows.
        step_column: The column that measures progress.
    """

    id: str
    folder: Callable[[], Path]
    config: Callable[[], dict[str, object]]
    table: ProgressCsv
    n_lost_rows: int
    step_column: str


class Tracker(abc.ABC):
    """A connection to a service. The constructor starts the run there, or continues it.

    Any method may raise any error, which `Feed` turns into a warning.

    Attributes:
        n_rows: How many epochs' rows the tracker has, from earlier processes too.
    """

    n_rows: int

    @abc.abstractmethod
    def __init__(self, run: TrackedRun) -> None: ...

    @abc.abstractmethod
    def log_config(self, config: dict[str, object]) -> None: ...

    @abc.abstractmethod
    def log_rows(self, rows: list[Values]) -> None:
        """Add rows after the first `n_rows`, and increase `n_rows`."""

    @abc.abstractmethod
    def log_policy(self, file: Path) -> None: ...

    @abc.abstractmethod
    def close(self, ending: Ending) -> None: ...
