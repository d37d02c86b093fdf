"""What a tracker is told of a run, and what it must do."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from garage_lite.experiment.logs.progress_csv import ProgressCsv

Values: TypeAlias = Mapping[str, int | float | str]
Ending: TypeAlias = Literal["finished", "interrupted", "failed"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrackedRun:
    """The folder and the config are functions, since both can change in mid-run.

    Attributes:
        id: It stays the same when the run resumes. A branch has its own.
        n_lost_rows: How many epochs the table lacks, if someone has removed their rows.
        step_column: The one that measures progress.
    """

    id: str
    folder: Callable[[], Path]
    config: Callable[[], dict[str, Any]]
    table: ProgressCsv
    n_lost_rows: int
    step_column: str


class Tracker(abc.ABC):
    """Making one opens the tracked run, or continues it. Any method may raise anything.

    Attributes:
        n_rows: How many epochs' rows the tracker has, from earlier processes too.
    """

    n_rows: int

    @abc.abstractmethod
    def __init__(self, run: TrackedRun) -> None: ...

    @abc.abstractmethod
    def log_config(self, config: dict[str, Any]) -> None: ...

    @abc.abstractmethod
    def log_rows(self, rows: list[Values]) -> None:
        """Add them after the first `n_rows`, and count them."""

    @abc.abstractmethod
    def log_policy(self, file: Path) -> None: ...

    @abc.abstractmethod
    def close(self, ending: Ending) -> None: ...
