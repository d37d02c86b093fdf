"""Progress on standard output: a bar on a terminal, plain lines elsewhere."""

import abc
import collections
import datetime
import math
import os
import sys
import time
from typing import ClassVar, TypeVar

from garage_lite.experiment.logs.rows import ENV_STEPS, Row, Unit, Writer

# Speed is measured over this much of the run, so that warm-up and compiling soon stop counting.
_SPEED_WINDOW_SECONDS = 20.0

_Default = TypeVar("_Default")


def open_console(total_steps: int, steps_done: int, unit: Unit = ENV_STEPS) -> Writer:
    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    if is_terminal and os.environ.get("TERM") not in ("dumb", "unknown"):
        return _Bar(total_steps, steps_done, unit)
    return _Lines(total_steps, steps_done, unit)


class _Console(Writer, abc.ABC):
    """Follows every row, and shows the first, the last and one every so often."""

    seconds_between_updates: ClassVar[float]

    def __init__(self, total_steps: int, steps_done: int, unit: Unit) -> None:
        self._total_steps = total_steps
        self._steps = steps_done
        self._unit = unit
        self._return: float | None = None
        self._times_and_steps: collections.deque[tuple[float, int]] = collections.deque()
        self._shown_at = -math.inf
        self._is_stale = False

    def write_row(self, row: Row, step: int) -> None:
        self._steps = int(_finite_or(row.get(self._unit.column), step))
        if self._unit != ENV_STEPS:  # An offline run may play episodes only in its evaluations.
            self._return = _finite_or(row.get("Evaluation/AverageReturn"), self._return)
        self._return = _finite_or(row.get("AverageReturn"), self._return)
        if (seconds := _finite_or(row.get("TotalTime"), None)) is not None:
            recent = self._times_and_steps
            recent.append((seconds, self._steps))
            while len(recent) > 2 and seconds - recent[1][0] > _SPEED_WINDOW_SECONDS:
                recent.popleft()
        self._is_stale = True
        if time.monotonic() - self._shown_at >= self.seconds_between_updates:
            self._update()

    def close(self) -> None:
        if self._is_stale:
            self._update()

    def _update(self) -> None:
        self._shown_at = time.monotonic()
        self._is_stale = False
        self._show()

    @abc.abstractmethod
    def _show(self) -> None: ...

    def _figures(self) -> list[str]:
        parts = []
        if self._return is not None:
            decimals = 3 if abs(self._return) < 10 else 1
            parts.append(f"return {self._return:,.{decimals}f}")
        if speed := self._speed():
            parts.append(f"{speed:,.{0 if speed >= 10 else 2}f} steps/s")
            seconds_left = round(max(self._total_steps - self._steps, 0) / speed)
            parts.append(f"{datetime.timedelta(seconds=seconds_left)} left")
        return parts

    def _speed(self) -> float | None:
        recent = self._times_and_steps
        if not recent:
            return None
        start, steps_then = recent[0] if len(recent) > 1 else (0, 0)
        end, steps = recent[-1]
        return (steps - steps_then) / (end - start) if end > start else None


class _Lines(_Console):
    seconds_between_updates = 5.0

    def write_message(self, message: str) -> None:
        print(message, flush=True)

    def _show(self) -> None:
        steps = f"{self._steps:,}/{self._total_steps:,} {self._unit.word}"
        self.write_message(" | ".join([steps, *self._figures()]))


class _Bar(_Console):
    seconds_between_updates = 0.25

    def __init__(self, total_steps: int, steps_done: int, unit: Unit) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn

        super().__init__(total_steps, steps_done, unit)
        self._progress = Progress(
            TaskProgressColumn(),
            BarColumn(bar_width=None),
            "{task.description}",
            console=Console(),
            auto_refresh=False,  # rich's refreshing thread would take time from training.
            expand=True,
            redirect_stderr=sys.stderr is not None and sys.stderr.isatty(),
        )
        self._task = self._progress.add_task(
            self._status(), total=total_steps, completed=steps_done
        )
        self._progress.start()
        # rich hides the cursor, and a killed process could not bring it back.
        self._progress.console.show_cursor(True)

    def write_message(self, message: str) -> None:
        self._progress.console.out(message, highlight=False)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._progress.stop()

    def _show(self) -> None:
        self._progress.update(
            self._task, completed=self._steps, description=self._status(), refresh=True
        )

    def _status(self) -> str:
        return "  ".join([f"{self._steps:,} {self._unit.word}", *self._figures()])


def _finite_or(value: object, default: _Default) -> float | _Default:
    return value if isinstance(value, float | int) and math.isfinite(value) else default
