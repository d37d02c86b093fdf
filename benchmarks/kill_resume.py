"""Kills runs with SIGKILL at random moments, and checks that each ends as an unbroken run does.

    python benchmarks/kill_resume.py [WORKLOAD ...] [--kills 100] [--jobs 2] [--backends torch tf]

A run is killed and resumed up to six times. It must end with the same weights, bit for bit, and the
same log rows, times aside. Each start is forked from a process that has only imported the
framework, so the kills fall in training, in writing a snapshot and in resuming, not in imports.
"""

import argparse
import collections
import csv
import importlib
import multiprocessing
import random
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import garage_lite

N_EPOCHS = 16
KILLS_PER_RUN = 6
PHASES = ("training", "saving", "resuming")


class Workload(NamedTuple):
    algo: str
    env: str
    config: dict[str, Any]


WORKLOADS = {
    "ppo-hopper": Workload("ppo", "Hopper-v5", {"batch_size": 256, "update_epochs": 3}),
    "dqn-cartpole": Workload(
        "dqn",
        "CartPole-v1",
        {
            "batch_size": 500,
            "hidden_sizes": (64, 64),
            "buffer_size": 3000,
            "min_buffer_size": 400,
            "gradient_steps": 32,
        },
    ),
    # Actions are sticky on the v5 ids.
    "dqn-breakout": Workload(
        "dqn",
        "ALE/Breakout-v5",
        {
            "batch_size": 80,
            "filters": ((8, 8), (8, 4)),
            "strides": (4, 2),
            "hidden_sizes": (32,),
            "buffer_size": 600,
            "min_buffer_size": 60,
            "minibatch_size": 8,
            "target_update_every": 100,
        },
    ),
}


class Attempt:
    """A process that starts the run in a folder, or resumes it."""

    def __init__(self, workload: Workload, backend: str, folder: Path) -> None:
        forking = multiprocessing.get_context("fork")
        self.folder, self.is_resumed = folder, any(folder.glob("snapshots/epoch_*"))
        self._epoch = forking.RawValue("i", 0)
        self._process = forking.Process(target=self._run, args=(workload, backend))
        self._process.start()

    def wait_for(self, condition: Callable[[], bool]) -> None:
        while self._process.is_alive() and not condition():
            time.sleep(0.0003)

    def wait_for_epoch(self, epoch: int) -> None:
        self.wait_for(lambda: self._epoch.value >= epoch)

    def is_saving(self) -> bool:
        return any(self.folder.glob("snapshots/.*.partial"))

    def kill(self) -> str | None:
        """The phase that it was in, or None if it had ended."""
        self._process.kill()
        self._process.join()
        if self._process.exitcode != -9:
            self.finish()
            return None
        if self.is_resumed and not self._epoch.value:
            return "resuming"
        return "saving" if self.is_saving() else "training"

    def finish(self) -> None:
        self._process.join()
        if self._process.exitcode:
            raise RuntimeError(f"The run failed with status {self._process.exitcode}.")

    def _run(self, workload: Workload, backend: str) -> None:
        options: Any = {"callbacks": [self._note_epoch], "console": False}
        if self.is_resumed:
            garage_lite.resume(self.folder, **options)
            return
        config = {**workload.config, "snapshot_gap": 2, "n_threads": 1, "eval_episodes": 0}
        options.update(steps=N_EPOCHS * config["batch_size"], seed=1, out=self.folder)
        garage_lite.train(workload.algo, workload.env, backend=backend, config=config, **options)

    def _note_epoch(self, runner: Any) -> None:
        self._epoch.value = runner.epoch


def outcome(folder: Path) -> tuple[dict[str, bytes], list[dict[str, str]]]:
    """The policy's weights and statistics, and the log's rows without their times."""
    variables = garage_lite.load_policy(folder, "np").named_variables()
    with (folder / "progress.csv").open(newline="") as file:
        rows = [{**row, "TotalTime": ""} for row in csv.DictReader(file)]
    return {name: array.tobytes() for name, array in variables.items()}, rows


def import_everything(workload: Workload, backend: str) -> None:
    """Only imports, since a child hangs if it is forked after TensorFlow has run."""
    simulator = {"Hopper-v5": ["mujoco"], "ALE/Breakout-v5": ["ale_py", "cv2"]}
    ours = ["recipes", "experiment.logs.event_file", f"{backend}.backend", f"{backend}.policies"]
    for module in [*simulator.get(workload.env, []), *(f"garage_lite.{name}" for name in ours)]:
        importlib.import_module(module)


def check(name: str, backend: str, n_kills: int, seed: int) -> collections.Counter[str]:
    """Counts of the kills in each phase, of the runs, and of the runs that ended differently."""
    workload, rng = WORKLOADS[name], random.Random(f"{name} {backend} {seed}")
    import_everything(workload, backend)
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "whole")
        attempt = Attempt(workload, backend, whole)
        attempt.wait_for_epoch(2)
        started = time.perf_counter()
        attempt.wait_for_epoch(N_EPOCHS)
        epoch_seconds = (time.perf_counter() - started) / (N_EPOCHS - 2)
        attempt.finish()
        expected, started = outcome(whole), time.perf_counter()
        Attempt(workload, backend, whole).finish()
        resume_seconds = time.perf_counter() - started

        while n_left := n_kills - sum(counts[phase] for phase in PHASES):
            folder = Path(scratch, str(counts["runs"]))
            for epoch in sorted(rng.sample(range(1, N_EPOCHS), min(n_left, KILLS_PER_RUN))):
                attempt = Attempt(workload, backend, folder)
                aim = rng.choice(PHASES if attempt.is_resumed else PHASES[:2])
                if aim != "resuming":
                    attempt.wait_for_epoch(epoch)
                if aim == "saving":
                    attempt.wait_for(attempt.is_saving)
                spans = {"training": epoch_seconds, "saving": 0.002, "resuming": resume_seconds}
                time.sleep(rng.uniform(0, spans[aim]))
                if (phase := attempt.kill()) is None:
                    break
                counts[phase] += 1
            Attempt(workload, backend, folder).finish()
            counts["runs"] += 1
            counts["different"] += outcome(folder) != expected
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--backends", nargs="+", choices=["torch", "tf"], default=["torch", "tf"])
    parser.add_argument("--kills", type=int, default=100, help="in all")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    args = parser.parse_args()
    if unknown := set(args.workloads) - WORKLOADS.keys():
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    cases = [(name, backend) for name in args.workloads or WORKLOADS for backend in args.backends]
    columns = (*PHASES, "runs", "different")
    total: collections.Counter[str] = collections.Counter()
    print(f"{'kills while':>30}" + "".join(f"{column:>11}" for column in columns))
    with ProcessPoolExecutor(args.jobs, max_tasks_per_child=1) as pool:
        futures = {
            case: pool.submit(check, *case, n_kills, args.seed)
            for i, case in enumerate(cases)
            if (n_kills := len(range(i, args.kills, len(cases))))
        }
        for case, future in futures.items():
            total.update(counts := future.result())
            cells = "".join(f"{counts[column]:>11}" for column in columns)
            print(f"{' on '.join(case):<30}{cells}", flush=True)
    if total["different"]:
        raise SystemExit(f"{total['different']} of {total['runs']} runs ended differently.")
    print(f"All {total['runs']} runs resumed exactly, through {args.kills} kills.")


if __name__ == "__main__":
    main()
