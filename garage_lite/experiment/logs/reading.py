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
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\.\d{3})*\.(?!000)\d{3}")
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
            fix = "keep the names in its header" if lines else "has its run finished an epoch?"
            raise StorageError(f"{file} has no column {_STEPS}: {fix}")
        delimiter = max(",;\t|", key=lines[self._n_skipped].count)
        text = io.StringIO("".join(lines[self._n_skipped :]))
        records = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        try:
            header = [name.strip() for name in next(records)]
            self._rows = [(records.line_num, [cell.strip() for cell in row]) for row in records]
        except csv.Error as error:
            raise StorageError(f"Cannot read {file}: {error}.") from None
        self.columns = {name: index for index, name in enumerate(header) if name}
        cells = [cell for _, row in self._rows for cell in row]
        self._has_decimal_commas = any(
            _DECIMAL_COMMA.fullmatch(cell) and (delimiter == ";" or not _GROUPED.fullmatch(cell))
            for cell in cells
        ) or any(_DOTTED_THOUSANDS.fullmatch(cell) for _, cell in self._cells(_STEPS))
        self._is_unclear = not (self._has_decimal_commas or any("." in cell for cell in cells))

    def find(self, name: str) -> str | None:
        """The column's own spelling."""
        return next((own for own in self.columns if own.lower() == name.lower()), None)

    def values(self, name: str) -> np.ndarray:
        """NaN where a row has none."""
        return np.array([self._number(cell, name, line) for line, cell in self._cells(name)])

    def _cells(self, name: str) -> list[tuple[int, str]]:
        index = self.columns.get(self.find(name) or "", math.inf)
        return [(line, row[int(index)] if index < len(row) else "") for line, row in self._rows]

    def _number(self, cell: str, name: str, line: int) -> float:
        if cell.lower() in _EMPTY:
            return math.nan
        where = f"{self.file}, line {self._n_skipped + line}"
        text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-")
        if self._has_decimal_commas and re.fullmatch(r"[-+]?\d{1,3}(\.\d{3})+(,\d+)?|[^.]*", text):
            text = text.replace(".", "").replace(",", ".")
        elif _GROUPED.fullmatch(text):
            if self._is_unclear and text.count(",") == 1 and name.lower() != _STEPS.lower():
                raise StorageError(
                    f"{where}: the comma in {cell!r} may mark decimals or thousands. Save the "
                    "file with decimal points."
                )
            text = text.replace(",", "")
        try:
            return float(text)
        except ValueError:
            raise StorageError(f"{where}: {name} is {cell!r}, which is no number.") from None
