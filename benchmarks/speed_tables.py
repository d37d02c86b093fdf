"""The records of speed.py's measurements, and the tables that are made from them."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from timed_run import Measured
from workloads import BASELINE, LIBRARIES, TARGETS

#: The targets hold for runs that are timed for at least this long.
USUAL_SECONDS = 5.0


@dataclass(frozen=True)
class Conditions:
    """Records are only compared with others that were made under the same conditions."""

    mode: Literal["speed", "solve", "scaling"]
    device: str
    n_cores: int
    seconds: float

    @property
    def has_targets(self) -> bool:
        return (self.mode, self.n_cores) == ("speed", 1) and self.seconds >= USUAL_SECONDS

    def __str__(self) -> str:
        place = f"On {self.device}" + (f", pinned cores: {self.n_cores}" if self.n_cores else "")
        return place + ("" if self.mode == "solve" else f", at least {self.seconds:g} s timed")


@dataclass(frozen=True)
class Record:
    """One run.

    Attributes:
        round: Shared by the runs that took turns, which alone are divided by each other.
        has_warm_cache: Whether an earlier run had left its compiled code on disk.
    """

    conditions: Conditions
    round: str
    row: str
    library: str
    has_warm_cache: bool
    measured: Measured


def append_record(record: Record, file: Path) -> None:
    """A line of JSON in one write, so that a kill loses nothing and processes can share a file."""
    with file.open("a") as stream:
        stream.write(json.dumps(asdict(record)) + "\n")


def read_records(file: Path) -> list[Record]:
    records = []
    for number, line in enumerate(file.read_text().splitlines(), 1):
        try:
            fields = json.loads(line)
            fields["conditions"] = Conditions(**fields["conditions"])
            fields["measured"] = Measured(**fields["measured"])
            records.append(Record(**fields))
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"line {number} of {file} is not one that --record wrote") from error
    return records


def print_tables(all_records: Sequence[Record]) -> None:
    for conditions in dict.fromkeys(record.conditions for record in all_records):
        records = [record for record in all_records if record.conditions == conditions]
        print(f"\n{conditions}. Medians of {_count_of_runs(records)}.")
        if conditions.mode == "solve":
            _print_table("seconds to solve", records, _seconds_to_solve)
            continue
        _print_table("env steps a second", records, _rate_among(records))
        if conditions.mode == "speed":
            _print_table("start-up, seconds", records, _start_up)
        _print_table("peak memory, MB", records, lambda runs: f"{_median(runs, 'megabytes'):,.0f}")
        if conditions.device != "cpu":
            title = "peak GPU memory, MB"
            _print_table(title, records, lambda runs: f"{_median(runs, 'gpu_megabytes'):,.0f}")


#: Writes a cell from the runs of one library on one row.
_Cell = Callable[[list[Record]], str]


def _runs_by_cell(records: Iterable[Record]) -> dict[tuple[str, str], list[Record]]:
    cells = defaultdict(list)
    for record in records:
        cells[record.row, record.library].append(record)
    return cells


def _count_of_runs(records: list[Record]) -> str:
    counts = [len(runs) for runs in _runs_by_cell(records).values()]
    if min(counts) != max(counts):
        return f"{min(counts)} to {max(counts)} runs"
    return "1 run" if counts[0] == 1 else f"{counts[0]} runs"


def _print_table(title: str, records: list[Record], cell: _Cell) -> None:
    texts = {key: cell(runs) for key, runs in _runs_by_cell(records).items()}
    columns = [name for name in LIBRARIES if any(record.library == name for record in records)]
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in dict.fromkeys(record.row for record in records):
        print(f"| {row} | {' | '.join(texts.get((row, name), '') for name in columns)} |")


def _median(runs: Iterable[Record], figure: str) -> float:
    return statistics.median(getattr(run.measured, figure) for run in runs)


def _rate_among(records: list[Record]) -> _Cell:
    baselines = {(run.row, run.round): run.measured for run in records if run.library == BASELINE}

    def cell(runs: list[Record]) -> str:
        text, first = f"{_median(runs, 'rate'):,.0f}", runs[0]
        ratios = [
            run.measured.rate / baseline.rate
            for run in runs
            if (baseline := baselines.get((run.row, run.round)))
        ]
        if first.library == BASELINE or not ratios:
            return text
        ratio = statistics.median(ratios)
        target = first.conditions.has_targets and TARGETS[first.row].get(first.library)
        verdict = f", {'meets' if ratio >= target else 'MISSES'} {target}" if target else ""
        return f"{text} ({ratio:.2f}x{verdict})"

    return cell


def _start_up(runs: list[Record]) -> str:
    cold = [run for run in runs if not run.has_warm_cache]
    warm = [run for run in runs if run.has_warm_cache]
    parts = [f"{_median(cold, 'start_up'):.1f}"] if cold else []
    if warm:
        parts.append(f"({_median(warm, 'start_up'):.1f} with a warm cache)")
    return " ".join(parts)


def _seconds_to_solve(runs: list[Record]) -> str:
    seconds = statistics.median(run.measured.seconds_to_solve or math.inf for run in runs)
    return f"{seconds:.1f}" if math.isfinite(seconds) else "not solved"
