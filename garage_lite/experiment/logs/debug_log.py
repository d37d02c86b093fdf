"""debug.log: every message and table, with its time."""

import time
from pathlib import Path

from garage_lite.core.atomic import append
from garage_lite.core.text import one_line
from garage_lite.experiment.logs.rows import FileWriter, Histogram, Row

_WIDEST_VALUE = 200


class DebugLog(FileWriter):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._unwritten = bytearray()

    def write_message(self, message: str) -> None:
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} | {message}\n"
        self._unwritten += line.encode(errors="replace")

    def write_row(self, row: Row, step: int) -> None:
        width = max(map(len, row))
        lines = [one_line(f"  {name.ljust(width)}  {_brief(value)}") for name, value in row.items()]
        self.write_message("\n".join([f"Step {step}", *lines]))

    def flush(self) -> None:
        append(self.path, bytes(self._unwritten))
        self._unwritten.clear()


def _brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, Histogram):
        return f"histogram of {value.size} values"
    text = str(value)
    return text if len(text) <= _WIDEST_VALUE else f"{text[:_WIDEST_VALUE]}..."
