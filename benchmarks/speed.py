"""Training speed beside Stable-Baselines3, with equal networks, batches and gradient steps.

    python benchmarks/speed.py [WORKLOAD ...] [--repeats 3]

Each measurement is a new process pinned to one core, and the libraries take turns. The rate is
that of whole training after a warm-up. garage_lite writes its logs and snapshots as usual.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple


class Workload(NamedTuple):
    algo: str
    env: str
    warm_up_epochs: int
    timed_epochs: int
    ours: dict[str, Any]
    theirs: dict[str, Any]


def ppo(
    env: str, epochs: tuple[int, int], n_envs: int, rows: int, size: int, passes: int
) -> Workload:
    ours = {"n_envs": n_envs, "batch_size": n_envs * rows, "minibatch_size": size, "lr": 3e-4}
    ours.update(update_epochs=passes, normalize_obs=False, normalize_rewards=False, clip_range=0.2)
    theirs = {"n_steps": rows, "batch_size": size, "n_epochs": passes}
    if "NoFrameskip" not in env:
        ours.update(hidden_sizes=(64, 64), hidden_nonlinearity="tanh")
    return Workload("ppo", env, *epochs, ours, theirs)


WORKLOADS = {
    "ppo-halfcheetah": ppo("HalfCheetah-v5", (1, 5), n_envs=1, rows=2048, size=64, passes=10),
    "ppo-cartpole": ppo("CartPole-v1", (2, 30), n_envs=8, rows=128, size=256, passes=4),
    "dqn-cartpole": Workload(
        "dqn",
        "CartPole-v1",
        2,
        8,
        {
            "batch_size": 1000,
            "hidden_sizes": (64, 64),
            "lr": 1e-4,
            "minibatch_size": 32,
            "train_every": 4,
            "gradient_steps": 1,
            "min_buffer_size": 1000,
            "target_update_every": 1000,
            "double": False,
            "layer_normalization": False,
            "n_steps": 1,
            "n_envs": 1,
        },
        {
            "batch_size": 32,
            "train_freq": 4,
            "learning_starts": 1000,
            "target_update_interval": 1000,
        },
    ),
    "ppo-pong": ppo("PongNoFrameskip-v4", (1, 3), n_envs=8, rows=128, size=256, passes=4),
}
LIBRARIES = ("sb3", "torch", "tf")


def time_garage_lite(workload: Workload, backend: str) -> float:
    import garage_lite

    times = []
    n_epochs = workload.warm_up_epochs + workload.timed_epochs
    with tempfile.TemporaryDirectory() as out:
        garage_lite.train(
            workload.algo,
            workload.env,
            backend=backend,
            steps=n_epochs * workload.ours["batch_size"],
            seed=0,
            out=out,
            config={**workload.ours, "eval_episodes": 0, "n_threads": 1},
            callbacks=[lambda runner: times.append(time.perf_counter())],
            console=False,
        )
    return times[-1] - times[workload.warm_up_epochs - 1]


def time_stable_baselines(workload: Workload) -> float:
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(1)
    n_envs, epoch = workload.ours["n_envs"], workload.ours["batch_size"]
    if "NoFrameskip" in workload.env:
        policy, env = (
            "CnnPolicy",
            VecFrameStack(make_atari_env(f"ale_py:{workload.env}", n_envs), 4),
        )
    else:
        policy, env = "MlpPolicy", make_vec_env(workload.env, n_envs)
    algorithm = getattr(stable_baselines3, workload.algo.upper())
    model = algorithm(policy, env, seed=0, device="cpu", **workload.theirs)
    model.learn(workload.warm_up_epochs * epoch)
    started = time.perf_counter()
    model.learn(workload.timed_epochs * epoch, reset_num_timesteps=False)
    return time.perf_counter() - started


def measure(name: str, library: str) -> float:
    """Env steps per second, from a process of its own."""
    command = [sys.executable, os.path.abspath(__file__), name, "--child", library]
    with tempfile.TemporaryDirectory() as scratch:
        result = subprocess.run(command, capture_output=True, text=True, cwd=scratch)
    if result.returncode:
        raise SystemExit(f"{name} on {library} failed:\n{result.stderr}")
    return float(json.loads(result.stdout.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"by default all of: {', '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--child", choices=LIBRARIES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"unknown workloads {sorted(unknown)}; choose from {list(WORKLOADS)}")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if options.child:
        workload = WORKLOADS[options.workloads[0]]
        is_peer = options.child == "sb3"
        seconds = (
            time_stable_baselines(workload)
            if is_peer
            else time_garage_lite(workload, options.child)
        )
        print(workload.timed_epochs * workload.ours["batch_size"] / seconds)
        return
    print("| workload | Stable-Baselines3 | torch | TF |\n|---|---|---|---|")
    for name in options.workloads or WORKLOADS:
        rounds = [[measure(name, library) for library in LIBRARIES] for _ in range(options.repeats)]
        peer, *ours = map(statistics.median, zip(*rounds, strict=True))
        cells = [f"{peer:,.0f}", *(f"{rate:,.0f} ({rate / peer:.1f}x)" for rate in ours)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
