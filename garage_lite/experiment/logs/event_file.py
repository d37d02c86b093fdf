"""TensorBoard events: numbers and `dowel.Histogram`s."""

import struct
import time
from pathlib import Path
from typing import Any

import numpy as np

from garage_lite.core.atomic import append
from garage_lite.experiment.logs._tensorboardx import Event, SessionLog, masked_crc32c
from garage_lite.experiment.logs.rows import FileWriter, Histogram, Row

_N_BINS = 30


class EventFile(FileWriter):
    """A new event file, which tells TensorBoard to forget `purge_step` and the steps after it."""

    def __init__(self, folder: Path, *, purge_step: int) -> None:
        # TensorBoard reads a folder's files in the order of their names.
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._unwritten = bytearray()
        self._write(Event(file_version="brain.Event:2"))
        self._write(Event(step=purge_step, session_log=SessionLog(status=SessionLog.START)))

    def write_row(self, row: Row, step: int) -> None:
        event = Event(step=step)
        add = event.summary.value.add
        for name, value in row.items():
            if isinstance(value, float | int):
                add(tag=name, simple_value=float(value))
            elif isinstance(value, Histogram) and (histogram := _histogram(value)):
                add(tag=name, histo=histogram)
        self._write(event)

    def flush(self) -> None:
        if self._unwritten:
            append(self.path, bytes(self._unwritten))
            self._unwritten.clear()

    def _write(self, event: Any) -> None:
        # tensorboardX's own writers cannot flush without waiting for the disk.
        event.wall_time = time.time()
        body = event.SerializeToString()
        for part in (struct.pack("<Q", len(body)), body):
            self._unwritten += part + struct.pack("<I", masked_crc32c(part))


def _histogram(samples: np.ndarray) -> dict[str, object] | None:
    values = np.asarray(samples, np.float64).ravel()
    values = values[np.isfinite(values)]
    if not values.size:
        return None
    # Given only a number of bins, NumPy fails on values that are nearly all the same.
    edges = np.linspace(values.min(), values.max(), _N_BINS + 1)
    counts, _ = np.histogram(values, edges)
    return {
        "min": edges[0],
        "max": edges[-1],
        "num": values.size,
        "sum": values.sum(),
        "sum_squares": values @ values,
        "bucket_limit": edges[1:].tolist(),
        "bucket": counts.tolist(),
    }
