"""progress.csv: a table that gains columns as they appear and survives a kill."""

import csv
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from garage_lite.core.atomic import replacing
from garage_lite.experiment.logs.rows import Histogram, Row, Writer

_LARGEST_CELL = 2**31 - 1


class ProgressCsv(Writer):
    """Keeps the file's first `n_rows` rows and `n_columns` columns, and appends to them."""

    def __init__(self, path: Path, *, n_rows: int = 0, n_columns: int = 0) -> None:
        self._path = path
        self.columns: dict[str, None] = {}
        self.n_rows = n_rows
        self._file = _open(path, "a")
        self._rewrite(n_columns, [])

    def write_row(self, row: Row, step: int) -> None:
        cells = {name: value for name, value in row.items() if not isinstance(value, Histogram)}
        if not cells:
            return
        if new_columns := [name for name in cells if name not in self.columns]:
            self._rewrite(len(self.columns), new_columns)
        csv.writer(self._file).writerow(map(cells.get, self.columns))
        self._file.flush()
        self.n_rows += 1

    def sync(self) -> None:
        """Wait until every row is on the disk."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self.sync()

    def _rewrite(self, n_old_columns: int, new_columns: list[str]) -> None:
        self._file.close()  # Windows cannot replace an open file.
        # The limit is global, and a logged array can pass its default.
        limit = csv.field_size_limit(_LARGEST_CELL)
        try:
            with (
                replacing(self._path) as draft,
                _open(self._path, "r") as old,
                _open(draft, "w") as new,
            ):
                records, writer = _whole_records(old), csv.writer(new)
                old_columns = next(records, [])[:n_old_columns]
                if columns := old_columns + new_columns:
                    writer.writerow(columns)
                n_rows = 0
                for record in itertools.islice(records, self.n_rows):
                    writer.writerow(record[: len(old_columns)] + [""] * len(new_columns))
                    n_rows += 1
        finally:
            csv.field_size_limit(limit)
            self._file = _open(self._path, "a")
        self.columns, self.n_rows = dict.fromkeys(columns), n_rows


def _open(path: Path, mode: str) -> IO[str]:
    # A kill can cut the file inside a character.
    return path.open(mode, newline="", encoding="utf-8", errors="replace")


def _whole_records(file: IO[str]) -> Iterator[list[str]]:
    """The records up to one that a kill cut short, which lacks its line end or closing quote."""
    try:
        yield from csv.reader((line for line in file if line.endswith(("\n", "\r"))), strict=True)
    except csv.Error:
        return
