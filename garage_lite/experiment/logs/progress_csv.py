"""Writes progress.csv, which gains columns as they appear and keeps its rows if it is damaged."""

import contextlib
import os
import shutil
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from garage_lite.core import State, StorageError, cells, logger
from garage_lite.core.atomic import append, replacing
from garage_lite.experiment.files.run_folder import fresh_file
from garage_lite.experiment.logs.reading import ENCODING, LINE_END, Progress, as_line, parse_line
from garage_lite.experiment.logs.rows import EPOCH, FileWriter, Histogram, Row

#: A new column means rewriting the whole file. Each row earns this many bytes of credit, and a
#: rewrite waits until the credit covers the file's size. So the cost per epoch stays constant.
_REWRITTEN_BYTES_PER_ROW = 2**18


class _Stamp(NamedTuple):
    """Facts about a file that change when someone else writes or replaces it."""

    size: int
    modified_ns: int
    inode: int


class ProgressCsv(FileWriter):
    """Keeps every row in memory, so that a file that is lost or replaced can be written again.

    Args:
        position: What `position()` gave. The file's rows since then are dropped.
        epoch: How many epochs were done at that position. In a file that someone has edited, it
            decides which rows to keep.
    """

    def __init__(self, path: Path, position: State | None = None, epoch: int = 0) -> None:
        self.path = path
        self._columns: dict[str, None] = {}
        #: Each row as a line, with its number of cells. It lacks the columns that came later.
        self._rows: list[tuple[str, int]] = []
        self._n_written = self._n_written_columns = self._checksum = self._size = 0
        self._rewrite_credit = 0
        self._is_edited = False
        self._stamp = _stamp_of(path)
        self._is_outdated = True
        if position is not None:
            self._continue_from(position, epoch)

    def __len__(self) -> int:
        return len(self._rows)

    def rows(self, start: int = 0) -> Iterator[dict[str, str]]:
        """Each row from `start` on, as a dict of its cells that are not empty."""
        for line, _ in self._rows[start:]:
            pairs = zip(self._columns, parse_line(line), strict=False)
            yield {name: cells.unescape(cell) for name, cell in pairs if cell}

    def write_row(self, row: Row, step: int) -> None:
        texts = {
            name: cells.escape(value) if isinstance(value, str) else value
            for name, value in row.items()
            if not isinstance(value, Histogram)
        }
        if texts:
            self._add(texts)
            self._rewrite_credit += _REWRITTEN_BYTES_PER_ROW

    def flush(self) -> None:
        if _stamp_of(self.path) != self._stamp:
            self._notice_change()
        if self._is_outdated or len(self._columns) > self._n_written_columns:
            if self._is_outdated or self._rewrite_credit >= self._size:
                self._rewrite()
        elif new_rows := self._rows[self._n_written :]:
            try:
                append(self.path, _text(new_rows, len(self._columns)))
            finally:
                self._stamp = _stamp_of(self.path)
            self._note_written()

    def position(self) -> State:
        """What a snapshot needs to continue the log: counts of what is written, and the rest."""
        with contextlib.suppress(OSError), self.path.open("rb+") as file:
            os.fsync(file.fileno())
        return {
            "rows": self._n_written,
            "columns": self._n_written_columns,
            "names": list(self._columns),
            "checksum": self._checksum,
            "unwritten": list(self.rows(self._n_written)),
        }

    def close(self) -> None:
        self._rewrite_credit = self._size
        self.flush()

    def _add(self, row: Row) -> None:
        self._columns.update(dict.fromkeys(row))
        self._rows.append((as_line(map(row.get, self._columns)), len(self._columns)))

    def _continue_from(self, position: State, epoch: int) -> None:
        n_rows = position["rows"]
        unwritten = position.get("unwritten", [])
        if self._stamp is not None and self._stamp.size and n_rows:
            try:
                self._read(position, epoch - len(unwritten))
            except StorageError as error:
                raise StorageError(
                    f"{error} Then resume again, or move the file away to resume without its rows."
                ) from None
        if len(self._rows) < n_rows:
            logger.log(
                f"progress.csv has only {len(self._rows)} of the {n_rows} rows that this run had "
                "written. New rows follow them."
            )
        self._rewrite_credit = _REWRITTEN_BYTES_PER_ROW * (len(self._rows) + 1)
        for row in unwritten:
            self.write_row(row, 0)

    def _read(self, position: State, last_epoch: int) -> None:
        progress = Progress(self.path, needs_steps=False)
        if _is_untouched(progress, position):
            self._columns = dict.fromkeys(progress.names[: position["columns"]])
            rows = [record.cells for record in progress.records[: position["rows"]]]
        else:
            self._is_edited = True
            progress = Progress(self.path)
            progress.respell(position.get("names", ()))
            self._columns = dict.fromkeys(progress.columns)
            records = progress.records[: position["rows"]]
            if progress.find(EPOCH):  # The rows may have been sorted, filtered or added to.
                epochs = zip(progress.values(EPOCH, strict=False), progress.records, strict=True)
                records = [each for _, each in sorted(e for e in epochs if e[0] <= last_epoch)]
            rows = [progress.in_own_dialect(record) for record in records]
        indices = [progress.columns.get(name, 0) for name in self._columns]
        for row in rows:
            row += [""] * (len(progress.names) - len(row))
            self._rows.append((as_line(row[index] for index in indices), len(indices)))

    def _notice_change(self) -> None:
        self._stamp = _stamp_of(self.path)
        found = self.path.read_bytes() if self._stamp else b""
        written = self._contents(self._n_written, self._n_written_columns)
        self._is_outdated |= found != written
        self._is_edited = not written.startswith(found)

    def _rewrite(self) -> None:
        if self._is_edited:
            copy = fresh_file(self.path.with_stem("progress_edited"))
            shutil.copyfile(self.path, copy)
            self._is_edited = False
            warnings.warn(
                f"{self.path} has been changed, so it is written anew. The changed file is kept "
                f"as {copy.name}.",
                stacklevel=2,
            )
        contents = self._contents(len(self._rows), len(self._columns))
        with replacing(self.path) as draft:
            draft.write_bytes(contents)
        self._rewrite_credit = max(self._rewrite_credit - self._size, 0)
        self._stamp = _stamp_of(self.path)
        self._is_outdated = False
        self._note_written()

    def _note_written(self) -> None:
        new_lines = (line for line, _ in self._rows[self._n_written :])
        self._checksum = _checksum(new_lines, self._checksum)
        self._n_written, self._n_written_columns = len(self._rows), len(self._columns)
        self._size = self._stamp.size if self._stamp else 0

    def _contents(self, n_rows: int, n_columns: int) -> bytes:
        names = [cells.escape(name) for name in list(self._columns)[:n_columns]]
        return _text(
            [(as_line(names), n_columns), *self._rows[:n_rows]] if names else [], n_columns
        )


def _is_untouched(progress: Progress, position: State) -> bool:
    """Whether the file is as the run wrote it, perhaps with later rows from before a kill."""
    n_rows = position["rows"]
    names = progress.names[: position["columns"]]
    checksum = _checksum(as_line(record.cells) for record in progress.records[:n_rows])
    later = (record.cells[0] for record in progress.records[n_rows:] if record.cells)
    return (
        progress.begins_in_own_dialect(n_rows)
        and checksum == position.get("checksum", checksum)  # Older snapshots lack these two.
        and names == position.get("names", names)[: position["columns"]]
        and all(map(cells.is_number, later))
    )


def _text(rows: Sequence[tuple[str, int]], n_columns: int) -> bytes:
    lines = [line + "," * (n_columns - n_cells) + LINE_END for line, n_cells in rows]
    return "".join(lines).encode(**ENCODING)


def _checksum(lines: Iterable[str], checksum: int = 0) -> int:
    """A checksum of rows that ignores empty cells at their ends, which new columns add."""
    for line in lines:
        checksum = zlib.crc32(line.rstrip(",").encode(**ENCODING) + b"\n", checksum)
    return checksum


def _stamp_of(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return _Stamp(status.st_size, status.st_mtime_ns, status.st_ino)
