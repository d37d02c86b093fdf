"""Connects dowel's global logger to the logs of one run."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from garage_lite.core._dowel import dowel, logger, tabular
from garage_lite.core.errors import StateError, StorageError
from garage_lite.core.state import State
from garage_lite.experiment.logs.console import open_console
from garage_lite.experiment.logs.debug_log import DebugLog
from garage_lite.experiment.logs.progress_csv import ProgressCsv
from garage_lite.experiment.logs.rows import ENV_STEPS, FileWriter, Row, Unit, Writer, plain

_START: State = {"rows": 0, "columns": 0, "next_step": 0}


class RunLog:
    """While open, sends `dowel.logger`'s messages and `dowel.tabular`'s values to the run's logs.

    Once they are open, a log that cannot be written gives a warning, and catches up when it can.

    Args:
        folder: Where progress.csv, debug.log and TensorBoard's events go. `None` writes no files.
        console: Whether to show messages and progress on standard output.

    Attributes:
        table: The rows of progress.csv, once it has been opened.
    """

    def __init__(self, folder: Path | None, *, console: bool = True) -> None:
        self._folder = None if folder is None else Path(folder).absolute()
        self._console = console
        self._next_step = 0
        self._output: _Output | None = None
        self._files: list[FileWriter] = []
        self.table: ProgressCsv | None = None

    def open(
        self,
        *,
        total_steps: int,
        steps_done: int,
        unit: Unit = ENV_STEPS,
        position: State | None = None,
        epoch: int = 0,
    ) -> None:
        """Start logging. debug.log is always appended to.

        Args:
            total_steps: The steps at which the progress bar is full.
            steps_done: The steps at which it starts.
            unit: What those steps are.
            position: What `position()` gave. The rows written since are dropped. Without it, all
                earlier rows are.
            epoch: How many epochs were done at that position.
        """
        self.close()
        position = position or _START
        self._next_step = position["next_step"]
        self._output = _Output()
        logger.add_output(self._output)
        try:
            if self._console:
                self._output.writers.append(open_console(total_steps, steps_done, unit))
            if self._folder is not None:
                self._open_files(self._output, self._folder, position, epoch)
        except BaseException:
            self.close()
            raise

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
            output.send(lambda writer: writer.write_row(row, step))
            self._next_step = int(step) + 1

    def position(self) -> State:
        """How far the logs have got, also once closed. The rows that it counts are on the disk."""
        of_table = _START if self.table is None else self.table.position()
        return {**of_table, "next_step": self._next_step}

    def move_to(self, folder: Path) -> None:
        """Go on in this folder. progress.csv is written there from its first row."""
        self._folder = folder
        for file in self._files:
            file.path = folder / file.path.name

    def close(self) -> None:
        """Stop logging, and leave the logger's other outputs as they are."""
        output, self._output = self._output, None
        # dowel removes outputs only by type, which would take another run's as well.
        if output in logger._outputs:
            logger._outputs.remove(output)
        if output is not None:
            output.send(lambda writer: writer.close())

    def _open_files(self, output: "_Output", folder: Path, position: State, epoch: int) -> None:
        # Imported late, since tensorboardX's protocol buffers are slow to import.
        from garage_lite.experiment.logs.event_file import EventFile

        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"Cannot write the logs in {folder}: {error}.") from None
        debug_log = DebugLog(folder / "debug.log")
        output.writers.insert(0, debug_log)  # Now, since opening progress.csv may log a message.
        self.table = ProgressCsv(folder / "progress.csv", position, epoch)
        self._files = [debug_log, EventFile(folder, purge_step=self._next_step), self.table]
        output.writers[:1] = self._files
        output.send(lambda writer: None)  # The flush makes the files.


class _Output(dowel.LogOutput):
    """Passes messages on at once, and gathers tables until the epoch ends.

    So an algorithm that logs `tabular` itself still gets one row for each epoch.
    """

    types_accepted = (str, dowel.TabularInput)

    def __init__(self) -> None:
        self.writers: list[Writer] = []
        self.row: Row = {}
        self._is_failing = False

    def send(self, action: Callable[[Writer], None]) -> None:
        """Do something to every log and flush it. One that fails holds up no other."""
        errors = []
        for writer in self.writers:
            try:
                action(writer)
                writer.flush()
            except BrokenPipeError:  # The console's reader has left, which ends any program.
                raise
            except OSError as error:
                errors.append(f"{writer} ({error})")
        if errors and not self._is_failing:
            warnings.warn(
                f"Cannot write to {', '.join(errors)}. Training goes on, and the log files catch "
                "up as soon as they can. Check the permissions and the free space on the disk.",
                stacklevel=2,
            )
        self._is_failing = bool(errors)

    def record(self, data: Any, prefix: str = "") -> None:
        if isinstance(data, str):
            self.send(lambda writer: writer.write_message(prefix + data))
            return
        for name, value in data.as_dict.items():
            try:
                self.row[name] = plain(value)
            except TypeError:
                continue  # dowel warns about it, unless a user's output takes it.
            data.mark(name)
