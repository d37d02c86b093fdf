"""Returns of the meta-learning presets before and after adaptation, on tasks new to them.

    python benchmarks/meta_scores.py PointNavigation [promp rl2] [--backends torch] [--seeds 1]

Every run's last policy is scored on the same fresh tasks, and samples its actions throughout. A
spread is the standard deviation over those tasks.
"""

import argparse
import statistics
import tempfile
import time

from scipy.stats import sem

import garage_lite
from garage_lite.cli.values import parse_assignments
from garage_lite.envs import TaskDistribution
from garage_lite.experiment import MetaEvaluator

ALGORITHMS = ["promp", "maml-trpo", "maml-ppo", "rl2", "rl2-trpo", "pearl"]
EVALUATION_SEED = 12345


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("env", help="such as PointNavigation or HalfCheetahRandomDirection")
    parser.add_argument("algos", nargs="*", default=ALGORITHMS)
    parser.add_argument("--backends", nargs="+", default=["torch", "tf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", type=int, help="by default the preset's")
    parser.add_argument("--tasks", type=int, default=100)
    parser.add_argument("--set", nargs="*", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    env = f"garage_lite/{options.env}-v0"
    evaluator = MetaEvaluator(env, seed=EVALUATION_SEED)
    fresh = TaskDistribution(env, test_tasks=0, seed=EVALUATION_SEED)
    evaluator.test_tasks = fresh.sample(options.tasks)
    settings = {
        "steps": options.steps,
        "config": {"eval_episodes": 0, **parse_assignments(options.set)},
        "console": False,
    }
    for backend in options.backends:
        for algo in options.algos:
            scores = []
            for seed in options.seeds:
                started = time.process_time()
                with tempfile.TemporaryDirectory() as out:
                    runner = garage_lite.train(
                        algo, env, backend=backend, seed=seed, out=out, **settings
                    )
                    seconds = time.process_time() - started
                    pre, post = (returns.mean(axis=1) for returns in evaluator.evaluate(out))
                scores.append(post.mean())
                print(
                    f"  seed {seed}: before {pre.mean():.2f} ± {pre.std():.2f}, after "
                    f"{post.mean():.2f} ± {post.std():.2f}, gain {(post - pre).mean():.2f} ± "
                    f"{(post - pre).std():.2f} (standard error {sem(post - pre):.2f}, above 0 on "
                    f"{(post > pre).sum()} of {len(pre)} tasks); "
                    f"{seconds:.0f} s of CPU in this process",
                    flush=True,
                )
            print(
                f"{algo} {options.env} {backend}, {runner.total_env_steps:,} steps: "
                f"median {statistics.median(scores):.2f} after adaptation",
                flush=True,
            )


if __name__ == "__main__":
    main()
