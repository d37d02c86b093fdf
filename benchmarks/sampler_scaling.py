"""How much faster several worker processes collect than one.

    python benchmarks/sampler_scaling.py [--repeats 3]

Each worker has one env and acts with a 64 x 64 MLP whose weights change between batches. Starting
the workers is not timed. The first case needs two idle cores.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from garage_lite.np.policies import GaussianMLPPolicy
from garage_lite.sampler import MultiprocessingSampler


class CostlyEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (17,))
    action_space = gymnasium.spaces.Box(-1, 1, (6,))

    def __init__(self, cost: Callable[[], None]) -> None:
        self.cost = cost

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return np.zeros(17, np.float32), {}

    def step(self, action: Any) -> Any:
        self.cost()
        return np.zeros(17, np.float32), 0.0, False, False, {}


def compute() -> None:
    # CPU time and not wall time, or workers that share a core would seem to scale.
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        pass


def wait() -> None:
    time.sleep(0.01)


class Case(NamedTuple):
    name: str
    cost: Callable[[], None]
    n_workers: int
    n_rows: int
    target: float


CASES = [
    Case("1 ms of CPU a step", compute, n_workers=2, n_rows=512, target=1.6),
    Case("10 ms of waiting a step", wait, n_workers=16, n_rows=64, target=12),
]


def steps_per_second(sampler: MultiprocessingSampler, policy: Any, n_rows: int) -> float:
    n_steps, started = 0, time.perf_counter()
    for _ in range(2):
        policy.set_param_values(policy.get_param_values() + 1e-3)
        n_steps += len(sampler.obtain_steps(policy, n_rows * sampler.n_envs))
    return n_steps / (time.perf_counter() - started)


def measure(case: Case, repeats: int) -> list[float]:
    """The median rates of one worker and of several, which take turns."""
    make_env = functools.partial(CostlyEnv, case.cost)
    with (
        MultiprocessingSampler(make_env, n_workers=1) as one,
        MultiprocessingSampler(make_env, n_workers=case.n_workers) as several,
    ):
        policy = GaussianMLPPolicy(one.spec, hidden_sizes=(64, 64))
        for sampler in (one, several):
            sampler.obtain_steps(policy, 1)
        rates = [
            [steps_per_second(sampler, policy, case.n_rows) for sampler in (one, several)]
            for _ in range(repeats)
        ]
    return [statistics.median(column) for column in zip(*rates, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print("| env | workers | steps/s, one worker | steps/s, all | speed-up | target |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        one, several = measure(case, repeats)
        cells = case.name, case.n_workers, f"{one:.0f}", f"{several:.0f}", f"{several / one:.2f}"
        print("|", " | ".join(map(str, (*cells, case.target))), "|", flush=True)


if __name__ == "__main__":
    main()
