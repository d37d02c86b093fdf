"""Final scores of the presets, as the median over seeds.

    python benchmarks/scores.py ppo CartPole-v1 [--backends torch tf] [--seeds 1 2 3]

A run's score is the mean return of its last policy, acting deterministically on fresh episodes.
The success rate is shown too, if the env reports one.
"""

import argparse
import importlib
import statistics
import tempfile
import time

import garage_lite
from garage_lite.cli.values import parse_assignments
from garage_lite.recipes.scoring import evaluate_run

EVALUATION_SEED = 12345


def describe(scores: list[float]) -> str:
    each = ", ".join(f"{score:.4g}" for score in scores)
    return f"median {statistics.median(scores):.4g} of {each}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("algo")
    parser.add_argument("env")
    parser.add_argument("--backends", nargs="+", default=["torch", "tf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", type=int, help="by default the preset's")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--set", nargs="*", default=[], metavar="NAME=VALUE")
    parser.add_argument(
        "--imitate-bfloat16",
        action="store_true",
        help="allow precision=bfloat16 on a CPU without its instructions, where it is slow",
    )
    options = parser.parse_args()
    config = {"eval_episodes": 0, **parse_assignments(options.set)}
    for backend in options.backends:
        if options.imitate_bfloat16:
            importlib.import_module(f"garage_lite.{backend}.backend").has_bfloat16 = lambda _: True
        results, started = [], time.process_time()
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as out:
                runner = garage_lite.train(
                    options.algo,
                    options.env,
                    backend=backend,
                    steps=options.steps,
                    seed=seed,
                    out=out,
                    config=config,
                    console=False,
                )
                results.append(evaluate_run(out, options.episodes, seed=EVALUATION_SEED))
        seconds = (time.process_time() - started) / len(results)
        summary = describe([result.returns.mean() for result in results])
        if results[0].success_rate is not None:
            summary += f"; success {describe([result.success_rate for result in results])}"
        print(
            f"{options.algo} {options.env} {backend}, {runner.total_env_steps:,} steps: "
            f"{summary}; {seconds:.0f} s of CPU a run",
            flush=True,
        )


if __name__ == "__main__":
    main()
