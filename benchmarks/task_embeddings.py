"""Whether te-ppo reaches four goals on the point env, and goes between them on mixed embeddings.

    python benchmarks/task_embeddings.py [--backends torch] [--seeds 1] [--set latent_size=3]

The goals lie on a circle of radius 3, a right angle apart. Every run's last policy is scored.

A goal is reached if the deterministic policy ends its episode there. The halfway embedding of two
neighbours goes between them if, after 30 deterministic steps, the point is at least 1.5 from the
start and in the middle half of their angle: within 22.5 degrees of the line between them.

The point env shows the distance to its goal, which could steer a policy that ignores its latent. So
each halfway embedding plays in the envs of both neighbours, and never in one with a goal between.
"""

import argparse
import functools
import tempfile
import time
from typing import NamedTuple

import numpy as np

import garage_lite
from garage_lite.cli.values import parse_assignments
from garage_lite.components import Policy
from garage_lite.components.task_embeddings import TaskEmbeddingPolicy
from garage_lite.envs import PointEnv

GOALS = [(3.0, 0.0), (0.0, 3.0), (-3.0, 0.0), (0.0, -3.0)]
EPISODE_LENGTH = 100
LARGEST_MOVE = 0.1  # The preset's init_std is for actions from -1 to 1.
STEPS_TO_A_GOAL = 30  # At full speed.
LEAST_DISTANCE, MOST_DEGREES = 1.5, 22.5
SAMPLED_EPISODES = 25


class Halfway(NamedTuple):
    """Where a halfway embedding led: how far off the line between the goals, and how far out."""

    degrees: float
    distance: float

    @property
    def is_between(self) -> bool:
        return self.degrees <= MOST_DEGREES and self.distance >= LEAST_DISTANCE


def goal_env(goal: tuple[float, float]) -> PointEnv:
    return PointEnv(goal, done_bonus=10.0, max_episode_length=EPISODE_LENGTH)


def reaches(policy: TaskEmbeddingPolicy, task: int, *, deterministic: bool) -> bool:
    env, one_hot = goal_env(GOALS[task]), np.eye(len(GOALS))[task]
    observation, _ = env.reset()
    policy.reset()
    while True:
        step = env.step(policy.get_action(np.r_[observation, one_hot], deterministic)[0])
        if step.last:
            return step.terminal
        observation = step.observation


def position_after(policy: Policy, goal: tuple[float, float], n_steps: int) -> complex:
    env = PointEnv(goal, never_done=True)
    observation, _ = env.reset()
    for _ in range(n_steps):
        observation = env.step(policy.get_action(observation, deterministic=True)[0]).observation
    return complex(*observation[:2])


def halfway_results(policy: TaskEmbeddingPolicy, n_steps: int) -> list[Halfway]:
    results = []
    for first in range(len(GOALS)):
        pair = first, (first + 1) % len(GOALS)
        mixed = policy.with_latent(np.mean([policy.embedding(task) for task in pair], axis=0))
        middle = sum(complex(*GOALS[task]) for task in pair)
        for task in pair:
            position = position_after(mixed, GOALS[task], n_steps)
            results.append(Halfway(abs(np.angle(position / middle, deg=True)), abs(position)))
    return results


def describe(policy: TaskEmbeddingPolicy) -> str:
    tasks = range(len(GOALS))
    n_reached = sum(reaches(policy, task, deterministic=True) for task in tasks)
    sampled = [reaches(policy, t, deterministic=False) for t in [*tasks] * SAMPLED_EPISODES]
    text = f"{n_reached} of {len(GOALS)} goals, {np.mean(sampled):.0%} of sampled episodes"
    for n_steps in (STEPS_TO_A_GOAL, EPISODE_LENGTH):
        results = halfway_results(policy, n_steps)
        degrees, distances = np.transpose(results)
        text += (
            f"; after {n_steps} steps {sum(each.is_between for each in results)} of "
            f"{len(results)} between (at most {degrees.max():.1f} degrees off, at least "
            f"{distances.min():.2f} out)"
        )
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backends", nargs="+", default=["torch", "tf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", type=int, help="by default the preset's")
    parser.add_argument("--set", nargs="*", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    envs = [functools.partial(goal_env, goal) for goal in GOALS]
    settings = {
        "steps": options.steps,
        "config": {"eval_episodes": 0, "init_std": LARGEST_MOVE, **parse_assignments(options.set)},
        "console": False,
    }
    for backend in options.backends:
        for seed in options.seeds:
            started = time.process_time()
            with tempfile.TemporaryDirectory() as out:
                runner = garage_lite.train(
                    "te-ppo", envs, backend=backend, seed=seed, out=out, **settings
                )
                seconds = time.process_time() - started
                policy = garage_lite.load_policy(out, "np")
            print(
                f"{backend}, seed {seed}, {runner.total_env_steps:,} steps, {seconds:.0f} s of "
                f"CPU: {describe(policy)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
