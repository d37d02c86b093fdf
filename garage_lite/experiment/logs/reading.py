"""Reads a progress.csv, also after a spreadsheet has saved it again."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from garage_lite.core import StorageError
from garage_lite.core.text import decode

_STEPS = "TotalEnvSteps"
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}([. ]\d{3})+),\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_EMPTY = {"", "-", "na", "n/a", "#n/a", "#num!", "none", "null"}


class Progress:
    """A log's columns by name. Cells are read when their column is asked for."""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            lines = decode(file.read_bytes()).splitlines(keepends=True)
        except (OSError, ValueError) as error:
            raise StorageError(f"Cannot read {file}: {error}.") from None
        self._n_skipped = next((i for i, x in enumerate(lines) if _STEPS.lower() in x.lower()), -1)
        if self._n_skipped < 0:
            raise StorageError(f"{file} has no column {_STEPS}: has its run finished an epoch?")
        delimiter = max(",;\t|", key=lines[self._n_skipped].count)
        text = io.StringIO("".join(lines[self._n_skipped :]))
        records = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        try:
            header = [name.strip() for name in next(records)]
            self._rows = [(records.line_num, [cell.strip() for cell in row]) for row in records]
        except csv.Error as error:
            raise StorageError(f"Cannot read {file}: {error}.") from None
        self.columns = {name: index for index, name in enumerate(header) if name}
        self._has_decimal_commas = any(
            _DECIMAL_COMMA.fullmatch(cell) and (delimiter == ";" or not _GROUPED.fullmatch(cell))
            for _, row in self._rows
            for cell in row
        )

    def find(self, name: str) -> str | None:
        """The column's own spelling."""
        return next((own for own in self.columns if own.lower() == name.lower()), None)

    def values(self, name: str) -> np.ndarray:
        """NaN where a row has none."""
        index = self.columns.get(self.find(name) or "", math.inf)
        cells = ((line, row[int(index)] if index < len(row) else "") for line, row in self._rows)
        return np.array([self._number(cell, name, line) for line, cell in cells])

    def _number(self, cell: str, name: str, line: int) -> float:
        if cell.lower() in _EMPTY:
            return math.nan
        text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-")
        if self._has_decimal_commas and re.fullmatch(r"[-+]?\d{1,3}(\.\d{3})+(,\d+)?|[^.]*", text):
            text = text.replace(".", "").replace(",", ".")
        elif _GROUPED.fullmatch(text):
            text = text.replace(",", "")
        try:
            return float(text)
        except ValueError:
            where = f"{self.file}, line {self._n_skipped + line}"
            raise StorageError(f"{where}: {name} is {cell!r}, which is no number.") from None
