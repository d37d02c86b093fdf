"""Keeps a tracker up to date with progress.csv, whatever goes wrong with it."""

import contextlib
import time
import warnings
from collections.abc import Iterable, Iterator

from garage_lite.core import logger, seeding
from garage_lite.experiment.files.policy_file import POLICY_FILE
from garage_lite.experiment.trackers.choice import TRACKERS
from garage_lite.experiment.trackers.tracker import Ending, TrackedRun, Tracker

_WAIT_PER_SECOND_SPENT = 20.0  # So a slow or dead server costs at most a twentieth of the run.
_MIN_WAIT_AFTER_FAILURE = 30.0


class Feed:
    """Sends a tracker the rows that it lacks, so a failure or a resume leaves no gap."""

    def __init__(self, name: str, run: TrackedRun) -> None:
        self._name, self._run = name, run
        self._tracker: Tracker | None = None
        self._sent_config: dict[str, object] | None = None
        self._is_failing = False
        self._next_time = 0.0
        with self._guarded():
            self._catch_up()
        # Starting a tracker is always slow, and is no reason to delay the first rows.
        if not self._is_failing:
            self._next_time = 0.0

    def send_if_due(self) -> None:
        if time.monotonic() >= self._next_time:
            with self._guarded():
                self._catch_up()

    def close(self, ending: Ending) -> None:
        self._is_failing = False  # This failure is final, so it gets a warning of its own.
        with self._guarded("It lacks the end of the run, which resuming the run would send."):
            try:
                tracker = self._catch_up()
                if ending == "finished" and (file := self._run.folder() / POLICY_FILE).exists():
                    tracker.log_policy(file)
            finally:
                if self._tracker is not None:
                    self._tracker.close(ending)

    def _catch_up(self) -> Tracker:
        tracker = self._tracker = self._tracker or TRACKERS[self._name](self._run)
        if (config := self._run.config()) != self._sent_config:
            tracker.log_config(config)
            self._sent_config = config
        tracker.n_rows = max(tracker.n_rows, self._run.n_lost_rows)
        if rows := list(self._run.table.rows(tracker.n_rows - self._run.n_lost_rows)):
            tracker.log_rows(
                [{name: _parse_cell(cell) for name, cell in row.items()} for row in rows]
            )
        return tracker

    @contextlib.contextmanager
    def _guarded(
        self, outcome: str = "Training goes on, and it gets the missing rows once it works."
    ) -> Iterator[None]:
        """Turn a tracker's errors into one warning, and decide when to send next."""
        started = time.monotonic()
        was_failing = self._is_failing
        try:
            with seeding.preserved():  # The tracker's random draws must not change the run.
                yield
            self._is_failing = False
        except Exception as error:
            self._is_failing = True
            if not was_failing:
                message = f"The tracker {self._name} failed with {error!r}. {outcome}"
                warnings.warn(message, stacklevel=3)
                logger.log(message)
        wait = _WAIT_PER_SECOND_SPENT * (time.monotonic() - started)
        if self._is_failing:
            wait = max(wait, _MIN_WAIT_AFTER_FAILURE)
        self._next_time = time.monotonic() + wait


@contextlib.contextmanager
def feeding(names: Iterable[str], run: TrackedRun | None) -> Iterator[list[Feed]]:
    """Opens the trackers, and tells them how the training in this scope ends."""
    feeds = [] if run is None else [Feed(name, run) for name in names]
    ending: Ending = "failed"
    try:
        yield feeds
        ending = "finished"
    except (KeyboardInterrupt, SystemExit):
        ending = "interrupted"
        raise
    finally:
        for feed in feeds:
            feed.close(ending)


def _parse_cell(cell: str) -> int | float | str:
    for number_type in (int, float):
        with contextlib.suppress(ValueError):
            return number_type(cell)
    return {"True": 1, "False": 0}.get(cell, cell)
