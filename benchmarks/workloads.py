"""The workloads of speed.py, and how each library trains them in this process.

    python benchmarks/workloads.py LIBRARY WORKLOAD [CHANGES_AS_JSON]

Networks, batches and gradient steps are equal on every side. It prints when each epoch ended and
the peak memory. garage_lite writes its logs and snapshots as usual.
"""

import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

_EPSILON = 0.05
_PPO = {"algo": "ppo", "lr": 3e-4, "hidden_sizes": (64, 64)}
_DQN = {"algo": "dqn", "env": "CartPole-v1", "n_envs": 1, "batch_size": 1000}
_SAC = {"algo": "sac", "env": "Pendulum-v1", "n_envs": 1, "hidden_sizes": (256, 256)}

#: `warm_up` and `timed` count epochs. With a `goal`, training ends when an evaluation reaches it.
WORKLOADS: dict[str, dict[str, Any]] = {
    "ppo-cartpole": _PPO
    | {"env": "CartPole-v1", "n_envs": 8, "batch_size": 1024, "warm_up": 3, "timed": 30}
    | {"minibatch_size": 256, "update_epochs": 4},
    "ppo-halfcheetah": _PPO
    | {"env": "HalfCheetah-v5", "n_envs": 1, "batch_size": 2048, "warm_up": 1, "timed": 5}
    | {"minibatch_size": 64, "update_epochs": 10},
    "dqn-cartpole": _DQN
    | {"hidden_sizes": (64, 64), "lr": 1e-4, "minibatch_size": 32, "warm_up": 2, "timed": 8}
    | {"train_every": 4, "min_buffer_size": 1000, "buffer_size": 100_000},
    "sac-pendulum": _SAC
    | {"lr": 3e-4, "minibatch_size": 256, "batch_size": 100, "warm_up": 2, "timed": 4}
    | {"train_every": 1, "min_buffer_size": 100, "buffer_size": 100_000},
    "ppo-pong": _PPO
    | {"env": "PongNoFrameskip-v4", "n_envs": 8, "batch_size": 1024, "warm_up": 1, "timed": 2}
    | {"minibatch_size": 256, "update_epochs": 4, "hidden_sizes": (512,)},
}
TO_SOLVE = {
    "cartpole": WORKLOADS["ppo-cartpole"]
    | {"batch_size": 256, "update_epochs": 20, "lr": 1e-3, "discount": 0.98, "gae_lambda": 0.8}
    | {"warm_up": 0, "timed": 400, "goal": 475, "check_every": 8},
    "pendulum": WORKLOADS["sac-pendulum"]
    | {"lr": 1e-3, "warm_up": 0, "timed": 200, "goal": -200, "check_every": 5},
}
#: The peers' defaults, where a preset of ours has another value.
_OUR_EXTRAS: dict[str, dict[str, Any]] = {
    "ppo": {"normalize_obs": False, "normalize_rewards": False, "clip_range": 0.2}
    | {"gae_lambda": 0.95, "entropy_weight": 0.0},
    "dqn": {"double": False, "layer_normalization": False, "n_steps": 1, "gradient_steps": 1}
    | {"target_update_every": 1000, "epsilon": _EPSILON},
    "sac": {"gradient_steps": 1, "tau": 0.005},
}
_NOT_SETTINGS = ("algo", "env", "warm_up", "timed", "goal", "check_every", "seed", "cores")

#: Called after each epoch with a function that acts. It returns whether to go on.
AfterEpoch = Callable[[Callable[[Any], Any]], bool]


def train_ours(backend: str, work: dict[str, Any], after_epoch: AfterEpoch) -> None:
    import garage_lite

    def callback(runner: Any) -> None:
        actor = runner.policy.actor()
        if not after_epoch(lambda observations: actor.get_actions(observations, True)[0]):
            runner.stop()

    config = {key: value for key, value in work.items() if key not in _NOT_SETTINGS}
    config = {"discount": 0.99, **_OUR_EXTRAS[work["algo"]], **config}
    config.update(eval_episodes=0, n_threads=work["cores"])
    if work["env"] == "HalfCheetah-v5":
        config["init_std"] = 1.0
    if backend == "torch-compile":
        backend, config["compile"] = "torch", True
    options: Any = {"backend": backend, "seed": work["seed"], "config": config, "console": False}
    steps = (work["warm_up"] + work["timed"]) * work["batch_size"]
    with tempfile.TemporaryDirectory() as out:
        garage_lite.train(
            work["algo"], work["env"], steps=steps, out=out, callbacks=[callback], **options
        )


def train_peer(library: str, work: dict[str, Any], after_epoch: AfterEpoch) -> None:
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(work["cores"])
    n_envs, epoch = work["n_envs"], work["batch_size"]
    options = {"learning_rate": work["lr"], "batch_size": work["minibatch_size"]}
    options.update(gamma=work.get("discount", 0.99), seed=work["seed"], device="cpu")
    if work["algo"] == "ppo":
        options.update(n_steps=epoch // n_envs, n_epochs=work["update_epochs"])
        options.update(gae_lambda=work.get("gae_lambda", 0.95))
    else:
        options.update(train_freq=work["train_every"], learning_starts=work["min_buffer_size"])
        options.update(buffer_size=work["buffer_size"])
    if work["algo"] == "dqn":
        options.update(target_update_interval=1000)
        options.update(exploration_initial_eps=_EPSILON, exploration_final_eps=_EPSILON)
    if "NoFrameskip" in work["env"]:
        kind, env = "CnnPolicy", VecFrameStack(make_atari_env(f"ale_py:{work['env']}", n_envs), 4)
    else:
        kind, env = "MlpPolicy", make_vec_env(work["env"], n_envs)
        options["policy_kwargs"] = {"net_arch": list(work["hidden_sizes"])}
    package = __import__("sbx") if library == "sbx" else stable_baselines3
    model = getattr(package, work["algo"].upper())(kind, env, **options)
    for number in range(work["warm_up"] + work["timed"]):
        model.learn(epoch, reset_num_timesteps=not number)
        if not after_epoch(lambda observations: model.predict(observations, deterministic=True)[0]):
            break


def mean_return(env_id: str, act: Callable[[Any], Any], n_episodes: int = 20) -> float:
    import gymnasium
    import numpy as np

    envs = gymnasium.make_vec(env_id, n_episodes, vectorization_mode="sync")
    observations, _ = envs.reset(seed=0)
    returns, is_running = np.zeros(n_episodes), np.ones(n_episodes, bool)
    while is_running.any():
        observations, rewards, terminals, timeouts, _ = envs.step(act(observations))
        returns += rewards * is_running
        is_running &= ~(terminals | timeouts)
    return float(returns.mean())


def main() -> None:
    library, name, *changes = sys.argv[1:]
    work = {"seed": 1, "cores": 1, **(WORKLOADS | TO_SOLVE)[name], **json.loads(*changes or ["{}"])}
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-work["cores"] :])
    ends: list[float] = []
    outcome = {"solved": False, "evaluating": 0.0}

    def after_epoch(act: Callable[[Any], Any]) -> bool:
        ends.append(time.time() - outcome["evaluating"])
        if "goal" in work and len(ends) % work["check_every"] == 0:
            outcome["solved"] = mean_return(work["env"], act) >= work["goal"]
            outcome["evaluating"] = time.time() - ends[-1]
        return not outcome["solved"]

    (train_peer if library in ("sb3", "sbx") else train_ours)(library, work, after_epoch)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"work": work, "ends": ends, "megabytes": megabytes, **outcome}))


if __name__ == "__main__":
    main()
