"""What long runs cost in memory and in snapshots.

    python benchmarks/long_run.py [memory] [snapshots] [transitions] [--backend torch]

memory: resident memory over ten times the usual steps on CartPole, with fewer and smaller updates.
snapshots: the share of the time that default snapshots take, with a full Atari replay buffer.
transitions: the bytes that the replay buffer takes for each transition of real Atari play.

Each measurement is a new process.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import garage_lite
from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import make_atari
from garage_lite.experiment.checkpoint_writer import CheckpointWriter
from garage_lite.recipes.training import prepare
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import LocalSampler

USUAL_STEPS = {"ppo": 100_000, "dqn": 50_000}
LIGHTER: dict[str, dict[str, Any]] = {
    "ppo": {"update_epochs": 4},
    "dqn": {"hidden_sizes": (64, 64), "gradient_steps": 32, "buffer_size": 25_000},
}
MB = 1e6


class RandomPlayer:
    def __init__(self, n_actions: int) -> None:
        self._n_actions, self._rng = n_actions, np.random.default_rng(0)

    def get_actions(self, observations: Any) -> tuple[np.ndarray, dict[str, Any]]:
        return self._rng.integers(self._n_actions, size=len(observations)), {}


def resident() -> int:
    return int(psutil.Process().memory_info().rss)


def atari_sampler(game: str) -> tuple[LocalSampler, RandomPlayer]:
    sampler = LocalSampler(GymEnv(make_atari(f"{game}NoFrameskip-v4"), is_image=True), seed=1)
    return sampler, RandomPlayer(int(sampler.spec.action_space.n))


def memory(algo: str, backend: str, length: float) -> str:
    """From the end of the first tenth, by when the buffer is full."""
    steps, sizes = round(USUAL_STEPS[algo] * length), []
    config = dict(LIGHTER[algo])
    if "buffer_size" in config:
        config["buffer_size"] = max(1000, min(config["buffer_size"], steps // 10))
    with tempfile.TemporaryDirectory() as folder:
        options: Any = {"backend": backend, "steps": steps, "seed": 1, "out": folder}
        note = [lambda runner: sizes.append(resident() / MB)]
        garage_lite.train(
            algo, "CartPole-v1", config=config, callbacks=note, console=False, **options
        )
    first, middle, last = (sizes[i] for i in (len(sizes) // 10, len(sizes) // 2, -1))
    return (
        f"{algo} on {backend}, {steps:,} steps: {first:.1f} MB after a tenth, {middle:.1f} after "
        f"half, {last:.1f} at the end ({last / first - 1:+.2%})"
    )


def snapshots(backend: str, buffer_size: int) -> str:
    """From the end of the snapshot that starts the run to the end of the next."""
    spans: list[tuple[float, float]] = []
    save = CheckpointWriter.save

    def timed_save(writer: CheckpointWriter, run: Any) -> None:
        started = time.perf_counter()
        save(writer, run)
        spans.append((started, time.perf_counter()))

    CheckpointWriter.save = timed_save  # type: ignore[method-assign, assignment]
    config = {"buffer_size": buffer_size, "min_buffer_size": 0, "batch_size": 40, "n_threads": 1}
    with tempfile.TemporaryDirectory() as folder:
        options: Any = {"backend": backend, "seed": 1, "out": folder, "console": False}
        stop = [lambda runner: len(spans) > 1 and runner.stop()]
        runner, *plan = prepare(
            "dqn", "BreakoutNoFrameskip-v4", config=config, callbacks=stop, **options
        )
        sampler, player = atari_sampler("Breakout")
        steps = sampler.obtain_steps(player, 1000)
        while len(runner.algo.buffer) < buffer_size:
            runner.algo.buffer.add(steps)
        runner.train(*plan)
        size = max(file.stat().st_size for file in Path(folder).glob("snapshots/*")) / MB
    spent, period = spans[1][1] - spans[1][0], spans[1][1] - spans[0][1]
    return (
        f"dqn on {backend}, {buffer_size:,} Atari transitions: a snapshot of {size:.0f} MB takes "
        f"{spent:.2f} s of every {period:.0f} s ({spent / period:.2%})"
    )


def transitions(game: str, count: int) -> str:
    sampler, player = atari_sampler(game)
    warm_up = ReplayBuffer(sampler.spec, 10)
    for _ in range(50):
        warm_up.add(sampler.obtain_steps(player, 4))
    before, buffer = resident(), ReplayBuffer(sampler.spec, count)
    while len(buffer) < count:
        buffer.add(sampler.obtain_steps(player, 4))
    return (
        f"{game}, {count:,} transitions: {buffer.nbytes / count:,.0f} bytes each by nbytes, "
        f"{(resident() - before) / count:,.0f} by resident memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="memory, snapshots or transitions; by default all")
    parser.add_argument("--backend", choices=["torch", "tf"], default="torch")
    parser.add_argument("--length", type=float, default=10, help="memory: times the usual steps")
    parser.add_argument("--buffer-size", type=int, default=100_000, help="snapshots: transitions")
    parser.add_argument("--transitions", type=int, default=30_000, help="transitions: of each game")
    parser.add_argument("--jobs", type=int, default=1, help="measurements at a time")
    args = parser.parse_args()
    parts: dict[str, list[Any]] = {
        "memory": [(memory, algo, args.backend, args.length) for algo in USUAL_STEPS],
        "snapshots": [(snapshots, args.backend, args.buffer_size)],
        "transitions": [(transitions, game, args.transitions) for game in ("Breakout", "Pong")],
    }
    if unknown := set(args.parts) - parts.keys():
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    with ProcessPoolExecutor(args.jobs, max_tasks_per_child=1) as pool:
        for future in [pool.submit(*job) for part in args.parts or parts for job in parts[part]]:
            print(future.result(), flush=True)


if __name__ == "__main__":
    main()
