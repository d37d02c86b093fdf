"""Connects dowel's global logger to the logs of one run."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from garage_lite.core._dowel import dowel, logger, tabular
from garage_lite.core.errors import StateError, StorageError
from garage_lite.core.state import State
from garage_lite.experiment.logs.console import open_console
from garage_lite.experiment.logs.debug_log import DebugLog
from garage_lite.experiment.logs.progress_csv import ProgressCsv
from garage_lite.experiment.logs.rows import ENV_STEPS, Row, Unit, Writer, plain

_START: State = {"rows": 0, "columns": 0, "next_step": 0}


class RunLog:
    """While open, sends `dowel.logger`'s messages and `dowel.tabular`'s values to the run's logs.

    Args:
        folder: Where progress.csv, debug.log and TensorBoard's events go. `None` writes no files.
        console: Whether to show messages and progress on standard output.
    """

    def __init__(self, folder: Path | None, *, console: bool = True) -> None:
        self._folder = None if folder is None else Path(folder).absolute()
        self._console = console
        self._position = dict(_START)
        self._output: _Output | None = None
        self._csv: ProgressCsv | None = None
        self._closers = contextlib.ExitStack()

    def open(
        self,
        *,
        total_steps: int,
        steps_done: int,
        unit: Unit = ENV_STEPS,
        position: State | None = None,
    ) -> None:
        """Start logging. debug.log is always appended to.

        Args:
            total_steps: The steps at which the progress bar is full.
            steps_done: The steps at which it starts.
            unit: What those steps are.
            position: What `position()` gave. The rows written since are dropped. Without it, all
                earlier rows are.
        """
        self.close()
        self._position = dict(_START if position is None else position)
        expected_rows = self._position["rows"]
        output = _Output()
        with self._storage_errors(), contextlib.ExitStack() as closers:
            for writer in self._open_writers(total_steps, steps_done, unit):
                closers.callback(writer.close)
                output.writers.append(writer)
            self._closers = closers.pop_all()
        self._output = output
        logger.add_output(output)
        self._follow_csv()
        if self._position["rows"] < expected_rows:
            logger.log(
                f"progress.csv has only {self._position['rows']} of the {expected_rows} rows that "
                "this run had written. New rows follow them."
            )

    def write_row(self, step: int) -> None:
        """Give `dowel.tabular` to every output, users' own too, and clear it."""
        output = self._output
        if output is None:
            raise StateError("This run's log is not open: call open() before write_row().")
        # Scripts written for garage call `logger.remove_all()`, which must not end the run's logs.
        if output not in logger._outputs:
            logger.add_output(output)
        logger.log(tabular)
        logger.dump_all(step)
        tabular.clear()
        row, output.row = output.row, {}
        if row:
            with self._storage_errors():
                for writer in output.writers:
                    writer.write_row(row, step)
            self._position["next_step"] = int(step) + 1
            self._follow_csv()

    def position(self) -> State:
        """How far the logs have got, also once closed. The rows that it counts are on the disk."""
        if self._csv is not None:
            with self._storage_errors():
                self._csv.sync()
        return dict(self._position)

    def close(self) -> None:
        """Stop logging, and leave the logger's other outputs as they are."""
        # dowel removes outputs only by type, which would take another run's as well.
        if self._output in logger._outputs:
            logger._outputs.remove(self._output)
        self._output = self._csv = None
        with self._storage_errors():
            self._closers.close()

    def _open_writers(self, total_steps: int, steps_done: int, unit: Unit) -> Iterator[Writer]:
        if self._folder is not None:
            # Its protocol buffers are slow to import.
            from garage_lite.experiment.logs.event_file import EventFile

            self._folder.mkdir(parents=True, exist_ok=True)
            yield DebugLog(self._folder / "debug.log")
            yield EventFile(self._folder, purge_step=self._position["next_step"])
            self._csv = ProgressCsv(
                self._folder / "progress.csv",
                n_rows=self._position["rows"],
                n_columns=self._position["columns"],
            )
            yield self._csv
        if self._console:
            yield open_console(total_steps, steps_done, unit)

    def _follow_csv(self) -> None:
        if self._csv is not None:
            self._position.update(rows=self._csv.n_rows, columns=len(self._csv.columns))

    @contextlib.contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:  # The console's reader has left, which is no fault of the folder.
            raise
        except OSError as error:
            raise StorageError(
                f"Cannot write the logs in {self._folder}: {error}. Check the folder's "
                "permissions and the free space on its disk."
            ) from error


class _Output(dowel.LogOutput):
    """Passes messages on at once, and gathers tables until the epoch ends.

    So an algorithm that logs `tabular` itself still gets one row for each epoch.
    """

    types_accepted = (str, dowel.TabularInput)

    def __init__(self) -> None:
        self.writers: list[Writer] = []
        self.row: Row = {}

    def record(self, data: Any, prefix: str = "") -> None:
        if isinstance(data, str):
            for writer in self.writers:
                writer.write_message(prefix + data)
            return
        for name, value in data.as_dict.items():
            try:
                self.row[name] = plain(value)
            except TypeError:
                continue  # dowel warns about it, unless a user's output takes it.
            data.mark(name)
