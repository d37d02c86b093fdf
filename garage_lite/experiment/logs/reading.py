"""Reads a progress.csv, for resuming, plots and reports.

A spreadsheet may have saved the file in another dialect, such as with semicolons and decimal
commas. The header alone decides the dialect, so one cell never changes how another is read.
"""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from garage_lite.core import StorageError, cells
from garage_lite.experiment.logs.rows import ENV_STEPS, EPOCH, GRADIENT_STEPS

#: How the logs are read and written. A byte that is no UTF-8, as in a title, stays as it is.
ENCODING = {"encoding": "utf-8", "errors": "surrogateescape"}

LINE_END = "\r\n"

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 50
_LARGEST_CELL = 2**31 - 1
#: These columns hold whole numbers, so a comma or a dot in them can only group thousands.
_COUNT_COLUMNS = {name.lower() for name in (EPOCH, ENV_STEPS.column, GRADIENT_STEPS.column)}
_EMPTY_CELLS = {"", "-", "na", "n/a", "#n/a", "#num!", "none", "null"}
_HOW_TO_SAVE = (
    "Save the file with commas between cells, decimal points and no thousands separators."
)


class Record(NamedTuple):
    line: int
    cells: list[str]


class Progress:
    """A log's columns by name. Cells become numbers only when their column is asked for.

    Args:
        needs_steps: Whether to refuse a file that has no column of steps.

    Attributes:
        columns: The position of each name.
        names: The names of all columns, in order.
        records: The rows below the header, without empty lines.
    """

    def __init__(self, file: Path, *, needs_steps: bool = True) -> None:
        self.file = file
        try:
            data = file.read_bytes()
            self._text = data.decode(json.detect_encoding(data), ENCODING["errors"])
        except (OSError, UnicodeError) as error:
            raise StorageError(f"Cannot read {file}: {error}.") from None
        header = self._find_header()
        self._delimiter, n_titles = header or (",", 0)
        self._header, *records = self._parse(self._delimiter)[n_titles:] or [Record(0, [])]
        self.records = [record for record in records if record.cells]
        if header is None and needs_steps:
            raise StorageError(f"{file} has no column {ENV_STEPS.column}: {self._why_no_header()}")
        self._drop_torn_cell()
        self.names = [cells.unescape(name) for name in self._header.cells]
        self.columns = {name: index for index, name in enumerate(self.names) if name}

    def begins_in_own_dialect(self, n_records: int) -> bool:
        """Whether the header and so many rows are, byte for byte, what a run would write."""
        rows = [record.cells for record in (self._header, *self.records[:n_records])]
        is_whole = len(rows) > n_records and len(set(map(len, rows))) == 1
        return is_whole and self._text.startswith("".join(as_line(row) + LINE_END for row in rows))

    def find(self, name: str) -> str | None:
        """A column's name as the file spells it. An exact match wins over one in another case."""
        if name in self.columns:
            return name
        alike = [own for own in self.columns if own.strip().lower() == name.strip().lower()]
        if len(alike) > 1:
            raise StorageError(f"{self.file} has the columns {alike}: name one of them exactly.")
        return next(iter(alike), None)

    def respell(self, names: Iterable[str]) -> None:
        """Give columns these names back, where only their case or outer spaces have changed."""
        wanted = set(names)
        missing = {name.strip().lower(): name for name in sorted(wanted - self.columns.keys())}
        for index, name in enumerate(self.names):
            if name not in wanted:
                self.names[index] = missing.pop(name.strip().lower(), name)
        self.columns = {name: index for index, name in enumerate(self.names) if name}

    def values(self, name: str, *, strict: bool = True) -> np.ndarray:
        """A column as numbers, with NaN for empty cells.

        Args:
            strict: Whether a cell that is not a number raises `StorageError`, or becomes NaN.
        """
        index = self.columns.get(self.find(name) or "")
        if index is None:
            return np.full(len(self.records), math.nan)
        return np.array([self._value(record, index, strict) for record in self.records])

    def in_own_dialect(self, record: Record) -> list[str]:
        """A record's cells, with its numbers as a run writes them."""
        converted = []
        for index, cell in enumerate(record.cells[: len(self.names)]):
            try:
                converted.append(self._as_plain_number(cell, self.names[index]))
            except ValueError as error:
                if cells.is_number(cell):  # Left as it is, it would be read as another number.
                    raise self._unreadable(record, index, error) from None
                converted.append(cell)
        return converted

    def _find_header(self) -> tuple[str, int] | None:
        """The header's delimiter and the number of rows above it, or None if there is no header."""
        for delimiter in _DELIMITERS:
            for number, record in enumerate(self._parse(delimiter, _MOST_TITLE_ROWS)):
                if ENV_STEPS.column.lower() in (cell.strip().lower() for cell in record.cells):
                    return delimiter, number
        return None

    def _why_no_header(self) -> str:
        if "\0" in self._text:
            return "it is not text. Save a workbook as CSV."
        return "keep the names in its header." if self._text else "has its run finished an epoch?"

    def _parse(self, delimiter: str, n_records: int | None = None) -> list[Record]:
        return _parse(self._text, delimiter, n_records)

    def _drop_torn_cell(self) -> None:
        """A last row that lacks both cells and its line end was cut off, perhaps in a number."""
        is_short = self.records and len(self.records[-1].cells) < len(self._header.cells)
        if is_short and not self._text.endswith(("\n", "\r")):
            self.records[-1].cells.pop()

    def _value(self, record: Record, index: int, strict: bool) -> float:
        cell = record.cells[index] if index < len(record.cells) else ""
        if cell.strip().lower() in _EMPTY_CELLS:
            return math.nan
        try:
            return float(self._as_plain_number(cell, self.names[index]))
        except ValueError as error:
            if not strict:
                return math.nan
            raise self._unreadable(record, index, error) from None

    def _as_plain_number(self, cell: str, column: str) -> str:
        """A number as Python writes it, or a `ValueError` that says what is wrong with the cell."""
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        decimal, other = (",", ".") if self._delimiter == ";" else (".", ",")
        grouped = rf"[-+]?[1-9]\d{{0,2}}(([{other}\s'’])\d{{3}})+([{decimal}]\d+)?"  # noqa: RUF001
        if match := re.fullmatch(grouped, text):
            is_unclear = text.count(other) == 1 and decimal not in text
            if is_unclear and column.strip().lower() not in _COUNT_COLUMNS:
                raise ValueError(
                    f"in which {other!r} may mark decimals or thousands. {_HOW_TO_SAVE}"
                )
            text = text.replace(match[2], "")
        if self._delimiter != ",":
            text = text.replace(",", ".")
        if not cells.is_number(text):
            advice = f" {_HOW_TO_SAVE}" if "," in cell else ""
            raise ValueError(f"which is no number.{advice}")
        return text

    def _unreadable(self, record: Record, index: int, error: ValueError) -> StorageError:
        what = f"{self.names[index]} is {record.cells[index][:80]!r}"
        return StorageError(f"{self.file}, line {record.line}: {what}, {error}")


def as_line(row: Iterable[object]) -> str:
    """A row in our own dialect, without its line end."""
    text = io.StringIO()
    csv.writer(text).writerow(row)
    return text.getvalue().removesuffix(LINE_END)


def parse_line(line: str) -> list[str]:
    return _parse(line, ",")[0].cells


def _parse(text: str, delimiter: str, n_records: int | None = None) -> list[Record]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    # The limit is global, so it is put back. A logged array can exceed the default.
    limit = csv.field_size_limit(_LARGEST_CELL)
    try:
        return [Record(reader.line_num, row) for row in itertools.islice(reader, n_records)]
    finally:
        csv.field_size_limit(limit)
