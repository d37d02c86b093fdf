"""Training speed beside Stable-Baselines3, SBX, Rejax and RLtools, on workloads.py's workloads.

    python benchmarks/speed.py [WORKLOAD ...] [--peers-python PATH] [--record FILE]
    python benchmarks/speed.py --tables FILE
    python benchmarks/speed.py --solve
    python benchmarks/speed.py --scaling
    python benchmarks/speed.py --device cuda

Each measurement is a new process, on pinned cores unless it uses a GPU. In each round, the
libraries take turns on one seed. A figure is the median over the rounds, and a ratio is the median
of the rounds' ratios to Stable-Baselines3. The rate is that of whole training after a warm-up.
Start-up is the time from launch to the end of the warm-up, less what those steps take at that rate,
so it includes compiling. A library that keeps compiled code on disk starts its first round from an
empty cache, and the others from a warm one; with --solve, every cache is empty.

SBX, Rejax and RLtools belong in a venv of their own, since TensorFlow imports JAX if it finds it.
"""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from speed_tables import (
    USUAL_SECONDS,
    Conditions,
    Record,
    append_record,
    print_tables,
    read_records,
)
from timed_run import RunFailed, measure
from trainers import Job
from workloads import (
    LIBRARIES,
    LIBRARIES_BY_DEVICE,
    SCALING,
    TO_SOLVE,
    USUAL_LIBRARIES,
    WORKLOADS,
    Workload,
)

_WORKLOADS_BY_MODE = {"speed": WORKLOADS, "solve": TO_SOLVE, "scaling": SCALING}
_LIST_MISSING = (
    "import importlib.util, sys; "
    "print(*(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))"
)
_COUNT_GPUS = {
    "torch": "import torch; print(torch.cuda.device_count())",
    "tf": "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))",
}
_WHY_NO_BFLOAT16 = """
import sys
from garage_lite.core import ConfigError, get_backend
try:
    with get_backend(*sys.argv[1:]).computing_in("bfloat16"):
        pass
except ConfigError as error:
    print(str(error).split(". ")[0])
"""


class Cell(NamedTuple):
    """What is run in each round for one cell of the tables."""

    row: str
    python: str
    job: Job


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@functools.cache
def ask(python: str, code: str, *arguments: str) -> str:
    """This process imports no framework, whose memory would count towards its children's peaks."""
    result = subprocess.run([python, "-c", code, *arguments], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{python} could not run `{code}`:\n{result.stderr}")
    return result.stdout.strip()


def python_for(options: argparse.Namespace, library: str) -> str:
    return options.peers_python if LIBRARIES[library].in_peers_venv else sys.executable


def usable_libraries(options: argparse.Namespace) -> Iterator[str]:
    for name in options.libraries:
        library, python = LIBRARIES[name], python_for(options, name)
        framework = library.backend or "torch"
        if ask(python, _LIST_MISSING, library.package):
            note(f"{name} is left out: {python} lacks {library.package}.")
        elif options.device == "cuda" and ask(python, _COUNT_GPUS[framework]) == "0":
            note(f"{name} is left out: {framework} finds no GPU.")
        elif library.config.get("precision") == "bfloat16" and (
            reason := ask(python, _WHY_NO_BFLOAT16, framework, options.device)
        ):
            note(f"{name} is left out: {reason}.")
        else:
            yield name


def rows_for(mode: str, name: str) -> list[tuple[str, Workload, int]]:
    """Each has a label, a workload, and how many times as long it is timed."""
    if mode == "scaling":
        return [(f"{name}, {label}", work, length) for label, work, length in SCALING[name]]
    return [(name, (TO_SOLVE if mode == "solve" else WORKLOADS)[name], 1)]


def plan(options: argparse.Namespace, libraries: list[str]) -> Iterator[Cell]:
    for name in options.workloads:
        for row, work, length in rows_for(options.mode, name):
            for library in libraries:
                if name not in LIBRARIES[library].workloads:
                    continue
                python = python_for(options, library)
                if missing := ask(python, _LIST_MISSING, *work.packages):
                    note(f"{row} is left out for {library}: {python} lacks {missing}.")
                    continue
                own = work if LIBRARIES[library].backend else replace(work, env=work.gymnasium_env)
                job = Job(library, own, 1, options.seconds * length, options.device, options.pinned)
                yield Cell(row, python, job)


class Benchmark:
    """Runs rounds. A run that fails is reported, and the others go on."""

    def __init__(self, conditions: Conditions, scratch: Path, file: Path | None) -> None:
        self.records: list[Record] = []
        self.failures: list[str] = []
        self._conditions, self._scratch, self._file = conditions, scratch, file

    def run_round(self, cells: list[Cell], seed: int) -> None:
        round_id = f"seed-{seed}-{uuid.uuid4().hex[:8]}"
        done: list[tuple[Job, Record]] = []
        for number, cell in enumerate(cells):
            job = replace(cell.job, seed=seed)
            # A peer without tensor envs does the same work for both of PPO's CartPole rows.
            if same := next((record for other, record in done if other == job), None):
                self._keep(replace(same, row=cell.row))
                continue
            folder = self._scratch / str(number)
            has_warm_cache = folder.exists()
            folder.mkdir(exist_ok=True)
            try:
                measured = measure(job, cell.python, folder)
            except RunFailed as error:
                self.failures.append(f"{cell.row} on {job.library}, seed {seed}")
                note(f"{self.failures[-1]} failed:\n{error}")
                shutil.rmtree(folder)
                continue
            if not LIBRARIES[job.library].keeps_programs or self._conditions.mode == "solve":
                shutil.rmtree(folder)
            record = Record(
                self._conditions, round_id, cell.row, job.library, has_warm_cache, measured
            )
            done.append((job, record))
            self._keep(record)

    def _keep(self, record: Record) -> None:
        self.records.append(record)
        if self._file:
            append_record(record, self._file)
        figures = asdict(record.measured).items()
        text = ", ".join(f"{name} {value:,.1f}" for name, value in figures if type(value) is float)
        note(f"{record.round}, {record.row} on {record.library}: {text}")
        for warning in record.measured.warnings:
            note(f"  It warned: {warning}")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", help=f"by default all of: {', '.join(WORKLOADS)}")
    add(
        "--libraries",
        nargs="+",
        choices=LIBRARIES,
        help="by default all, but torch-compile on a GPU",
    )
    add("--repeats", type=int, help="rounds, each with its own seed: 3, or 1 on a GPU")
    add("--seconds", type=float, help=f"the least that a run is timed for: {USUAL_SECONDS:g}")
    add("--device", choices=LIBRARIES_BY_DEVICE, default="cpu")
    add("--cores", type=int, help="how many each run is pinned to: 1")
    add("--first-core", type=int, help="the number of the first; by default the last ones are used")
    add("--peers-python", "--sbx-python", default=sys.executable, help="has SBX, Rejax and RLtools")
    add("--record", type=Path, metavar="FILE", help="add a line of JSON to it after each run")
    mode = functools.partial(parser.add_mutually_exclusive_group().add_argument, default="speed")
    as_mode = {"action": "store_const", "dest": "mode"}
    mode("--solve", const="solve", help="time CartPole and Pendulum to a goal", **as_mode)
    mode("--scaling", const="scaling", help="make things ten times as large", **as_mode)
    add("--tables", type=Path, nargs="+", metavar="FILE", help="only print what --record wrote")
    return parser


def settle(options: argparse.Namespace) -> None:
    """Fill in the defaults that depend on other options, and refuse what cannot be obeyed."""
    known, on_gpu = _WORKLOADS_BY_MODE[options.mode], options.device == "cuda"
    if unknown := set(options.workloads) - known.keys():
        raise ValueError(f"unknown workloads {sorted(unknown)}; choose from {list(known)}")
    options.workloads = [name for name in known if name in (options.workloads or known)]
    possible = LIBRARIES_BY_DEVICE[options.device]
    chosen = options.libraries or USUAL_LIBRARIES[options.device]
    if others := sorted(set(chosen) - set(possible)):
        raise ValueError(f"{others} are not run on {options.device}; choose from {possible}")
    options.libraries = [name for name in possible if name in chosen]
    for name in ("repeats", "seconds", "cores"):
        if (value := vars(options)[name]) is not None and not 0 < value < float("inf"):
            raise ValueError(f"--{name} must be a positive number, not {value}")
    if options.mode == "solve" and options.seconds:
        raise ValueError("--solve runs until a goal is reached, so leave out --seconds")
    if on_gpu and (options.cores or options.first_core is not None):
        raise ValueError("runs on a GPU are not pinned, so leave out --cores and --first-core")
    options.repeats = options.repeats or (1 if on_gpu else 3)
    options.seconds = options.seconds or USUAL_SECONDS
    options.pinned = () if on_gpu else choose_cores(options.cores or 1, options.first_core)
    if not (python := shutil.which(options.peers_python)):
        raise ValueError(f"--peers-python names no program: {options.peers_python}")
    options.peers_python = os.path.abspath(python)  # Resolving the link would leave its venv.
    if options.record:
        options.record.touch()
        read_records(options.record)  # Add nothing to a file of another kind.


def choose_cores(count: int, first: int | None) -> tuple[int, ...]:
    if sys.platform != "linux":
        if first is not None:
            raise ValueError("runs can only be pinned on Linux, so leave out --first-core")
        return tuple(range(count))
    allowed = sorted(os.sched_getaffinity(0))
    cores = allowed[-count:] if first is None else range(first, first + count)
    if len(set(cores) & set(allowed)) < count:
        raise ValueError(f"--cores and --first-core must choose among the cores {allowed}")
    return tuple(cores)


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    try:
        if options.tables:
            if {**vars(options), "tables": None} != vars(parser.parse_args([])):
                raise ValueError("--tables measures nothing, so it takes no other options")
            print_tables([record for file in options.tables for record in read_records(file)])
            return
        settle(options)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    libraries = list(usable_libraries(options))
    if not libraries and options.device == "cuda":
        raise SystemExit("--device cuda needs an NVIDIA GPU, and torch or TensorFlow built for it.")
    if not (cells := list(plan(options, libraries))):
        raise SystemExit(f"None of {options.libraries} can run any of {options.workloads} here.")
    conditions = Conditions(options.mode, options.device, len(options.pinned), options.seconds)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(conditions, Path(scratch), options.record)
        try:
            for seed in range(1, options.repeats + 1):
                benchmark.run_round(cells, seed)
        finally:
            print_tables(benchmark.records)
    if benchmark.failures:
        raise SystemExit(f"These runs failed: {'; '.join(benchmark.failures)}.")


if __name__ == "__main__":
    main()
