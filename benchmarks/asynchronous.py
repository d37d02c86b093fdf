"""ME-PPO on a Pendulum that is paced like a robot, in three processes and in one.

    python benchmarks/asynchronous.py [--backends torch tf] [--seeds 1 2 3] [--modes async]

The time is that of the whole `train` call, with the start of the processes.
"""

import argparse
import statistics
import tempfile
import time

from scores import EVALUATION_SEED

import garage_lite
from garage_lite.recipes.scoring import score_run

SECONDS_PER_STEP = 0.05
STEPS = 4000


def measure(backend: str, seed: int, asynchronous: bool) -> tuple[float, float]:
    config = {"asynchronous": asynchronous, "simulation_sleep": SECONDS_PER_STEP}
    options = {"backend": backend, "steps": STEPS, "seed": seed, "console": False}
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        garage_lite.train(
            "me-ppo", "Pendulum-v1", out=out, config={**config, "eval_episodes": 0}, **options
        )
        seconds = time.perf_counter() - started
        return score_run(out, 100, seed=EVALUATION_SEED).mean(), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backends", nargs="+", default=["torch", "tf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    modes = ["async", "sequential"]
    parser.add_argument("--modes", nargs="+", default=modes, choices=modes)
    options = parser.parse_args()
    for backend in options.backends:
        for mode in options.modes:
            results = [measure(backend, seed, mode == "async") for seed in options.seeds]
            score, seconds = map(statistics.median, zip(*results, strict=True))
            each = ", ".join(f"{score:.4g} in {seconds:.0f} s" for score, seconds in results)
            print(
                f"{mode} {backend}: median {score:.4g}, {seconds:.0f} s, "
                f"{seconds / (STEPS * SECONDS_PER_STEP):.2f} times the collection time ({each})",
                flush=True,
            )


if __name__ == "__main__":
    main()
