"""Training speed beside Stable-Baselines3 and SBX, on the workloads of workloads.py.

    python benchmarks/speed.py [WORKLOAD ...] [--repeats 3] [--cores 1] [--sbx-python PATH]
    python benchmarks/speed.py --solve
    python benchmarks/speed.py --scaling

Each measurement is a new process on pinned cores, and the libraries take turns; medians count.
The rate is that of whole training after a warm-up. Start-up is the time from launch to the end of
the warm-up, less what those steps take at that rate. SBX may be in a venv of its own, since
TensorFlow imports JAX if it finds it.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from workloads import TO_SOLVE, WORKLOADS

LIBRARIES = ("sb3", "sbx", "torch", "torch-compile", "tf")
NOT_RUN = {("sbx", "ppo-pong"), ("torch-compile", "ppo-pong")}
PACKAGES = {"sb3": "stable_baselines3", "sbx": "sbx", "tf": "tensorflow"}
SCALING = {
    "as it is": ("ppo-cartpole", {}),
    "ten times the envs": ("ppo-cartpole", {"n_envs": 80, "batch_size": 10_240, "timed": 6}),
    "ten times as long": ("ppo-cartpole", {"timed": 300}),
    "a full buffer of 50,000": ("dqn-cartpole", {"buffer_size": 50_000, "min_buffer_size": 50_000}),
    "a full buffer of 500,000": (
        "dqn-cartpole",
        {"buffer_size": 500_000, "min_buffer_size": 500_000},
    ),
}


class Measured(NamedTuple):
    rate: float
    start_up: float
    megabytes: float
    seconds_to_solve: float


def python_for(options: Any, library: str) -> str:
    return options.sbx_python if library == "sbx" else sys.executable


def is_installed(options: Any, library: str) -> bool:
    code = f"import importlib.util as u; exit(not u.find_spec({PACKAGES.get(library, 'torch')!r}))"
    if subprocess.run([python_for(options, library), "-c", code]).returncode:
        print(f"{library} is not installed, and is left out.", file=sys.stderr)
        return False
    return True


def measure(options: Any, library: str, name: str, **changes: Any) -> Measured:
    python = python_for(options, library)
    script = Path(__file__).absolute().with_name("workloads.py")
    command = [python, script, library, name, json.dumps({"cores": options.cores, **changes})]
    with tempfile.TemporaryDirectory() as scratch:
        env = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": scratch}  # So that it compiles each time.
        launch = time.time()
        result = subprocess.run(command, capture_output=True, text=True, cwd=scratch, env=env)
    if result.returncode:
        raise SystemExit(f"{name} on {library} failed:\n{result.stderr}")
    data = json.loads(result.stdout.splitlines()[-1])
    ends, work = [0.0] + [end - launch for end in data["ends"]], data["work"]
    epoch_seconds = (ends[-1] - ends[work["warm_up"]]) / (len(ends) - 1 - work["warm_up"])
    n_learning = work["warm_up"] - work.get("min_buffer_size", 0) / work["batch_size"]
    measured = Measured(
        rate=work["batch_size"] / epoch_seconds,
        start_up=ends[work["warm_up"]] - n_learning * epoch_seconds,
        megabytes=data["megabytes"],
        seconds_to_solve=ends[-1] if data["solved"] else math.inf,
    )
    print(name, library, changes, measured, file=sys.stderr)
    return measured


def compare(options: Any, name: str, **changes: Any) -> dict[str, Measured]:
    libraries = [library for library in options.libraries if (library, name) not in NOT_RUN]
    rounds = [
        [measure(options, library, name, seed=seed, **changes) for library in libraries]
        for seed in range(1, options.repeats + 1)
    ]
    return {
        library: Measured(*map(statistics.median, zip(*runs, strict=True)))
        for library, runs in zip(libraries, zip(*rounds, strict=True), strict=True)
    }


def print_table(
    title: str, rows: dict[str, dict[str, Measured]], cell: Callable[[Measured, Any], str]
) -> None:
    columns = [library for library in LIBRARIES if any(library in row for row in rows.values())]
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in rows.items():
        cells = [cell(row[library], row) if library in row else "" for library in columns]
        print(f"| {name} | {' | '.join(cells)} |")


def rate_cell(own: Measured, row: dict[str, Measured]) -> str:
    peer = row.get("sb3", own)
    return f"{own.rate:,.0f}" + (f" ({own.rate / peer.rate:.2f}x)" if peer is not own else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"by default all of: {', '.join(WORKLOADS)}")
    parser.add_argument("--libraries", nargs="+", default=LIBRARIES, choices=LIBRARIES)
    parser.add_argument("--repeats", type=int, default=3, help="each has its own seed")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--sbx-python", default=sys.executable)
    parser.add_argument("--solve", action="store_true", help="time CartPole and Pendulum")
    parser.add_argument("--scaling", action="store_true", help="make things ten times as large")
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"unknown workloads {sorted(unknown)}; choose from {list(WORKLOADS)}")
    options.libraries = [name for name in options.libraries if is_installed(options, name)]
    if options.solve:
        rows = {name: compare(options, name) for name in TO_SOLVE}
        print_table("seconds to solve", rows, lambda own, _: f"{own.seconds_to_solve:.1f}")
        return
    if options.scaling:
        rows = {}
        for label, (name, changes) in SCALING.items():
            warm_up = WORKLOADS[name]["warm_up"] + changes.get("buffer_size", 0) // 1000
            rows[f"{name}, {label}"] = compare(options, name, **changes, warm_up=warm_up)
    else:
        rows = {name: compare(options, name) for name in options.workloads or WORKLOADS}
        print_table("start-up, seconds", rows, lambda own, _: f"{own.start_up:.1f}")
    print_table("env steps a second", rows, rate_cell)
    print_table("peak memory, MB", rows, lambda own, _: f"{own.megabytes:,.0f}")


if __name__ == "__main__":
    main()
