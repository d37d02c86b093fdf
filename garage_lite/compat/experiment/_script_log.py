"""The log of what an experiment's function writes while no `Trainer` is training."""

import contextlib
import contextvars
from collections.abc import Iterator
from pathlib import Path

from garage_lite.core._dowel import dowel
from garage_lite.experiment.files.run_folder import fresh_file
from garage_lite.experiment.logs.debug_log import DebugLog
from garage_lite.experiment.logs.progress_csv import ProgressCsv
from garage_lite.experiment.logs.rows import Row, plain

_is_paused = contextvars.ContextVar("is_paused", default=False)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Silence every `ScriptLog` while a run writes its own log."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


class ScriptLog(dowel.LogOutput):
    """Writes messages to the console and debug.log, and rows to progress.csv.

    If that file exists, as it does after training, rows go to progress_1.csv and so on.
    """

    types_accepted = (str, dowel.TabularInput)

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._text = DebugLog(folder / "debug.log")
        self._table: ProgressCsv | None = None
        self._row: Row = {}

    def record(self, data: "str | dowel.TabularInput", prefix: str = "") -> None:
        if _is_paused.get():
            self._table = None  # The run has a file of its own, which later rows must not join.
        elif isinstance(data, str):
            print(prefix + data)
            self._text.write_message(prefix + data)
            self._text.flush()
        else:
            print(data)
            self._row |= {name: plain(value) for name, value in data.as_dict.items()}
            data.mark_all()

    def dump(self, step: int | None = None) -> None:
        row = self._row
        self._row = {}
        if row:
            if self._table is None:
                self._table = ProgressCsv(fresh_file(self._folder / "progress.csv"))
            self._table.write_row(row, step or 0)
            self._table.flush()

    def close(self) -> None:
        self.dump()
        if self._table is not None:
            self._table.close()
