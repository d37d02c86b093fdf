"""Scores of step-wise agents in a plain loop, and of cloning an expert, as medians over seeds.

    python benchmarks/agent_scores.py [ppo dqn ddpg bc] [--backends torch tf] [--seeds 1 2 3]

A run's score is the mean return of its last policy, acting deterministically on 100 fresh episodes.
"""

import argparse
import functools
import importlib
import statistics
import tempfile
from typing import Any

import gymnasium

import garage_lite
from garage_lite.agents import DDPGAgent, DQNAgent, PPOAgent
from garage_lite.algos import BC
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, evaluate, set_seed
from garage_lite.sampler import LocalSampler

EVALUATION_SEED = 12345
# The settings of the presets for these envs. `steps` is also the length of the run.
DQN_SETTINGS = {
    "steps": 50_000,
    "lr": {"start": 2.3e-3, "end": 0.0},
    "minibatch_size": 64,
    "hidden_sizes": (64, 64),
    "n_steps": 3,
    "train_every": 100,
    "gradient_steps": 25,
    "target_update_every": 100,
    "epsilon": {"start": 1.0, "end": 0.04, "fraction": 0.16},
}
DDPG_SETTINGS = {
    "steps": 20_000,
    "hidden_sizes": (64, 64),
    "lr": {"start": 3e-3, "end": 3e-4},
    "minibatch_size": 128,
    "discount": 0.98,
    "tau": 0.01,
    "train_every": 10,
    "gradient_steps": 10,
}


def plain_loop(cls: Any, env_id: str, settings: dict[str, Any], backend: str, seed: int) -> Any:
    env = gymnasium.make(env_id)
    agent = cls(GymEnv(env_id).spec, backend=backend, seed=seed, **settings)
    obs, _ = env.reset(seed=seed)
    for _ in range(settings["steps"]):
        action = agent.act(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        agent.step(obs, action, reward, next_obs, terminated, truncated)
        obs = env.reset()[0] if terminated or truncated else next_obs
    return agent.policy, env_id


@functools.cache
def expert(backend: str) -> Any:
    with tempfile.TemporaryDirectory() as out:
        options: Any = {"backend": backend, "seed": 0, "out": out, "console": False}
        return garage_lite.train(
            "ppo", "CartPole-v1", config={"eval_episodes": 0}, **options
        ).policy


def cloning(backend: str, seed: int) -> Any:
    teacher, env = expert(backend), GymEnv("CartPole-v1")
    set_seed(seed)
    episodes = LocalSampler("CartPole-v1").obtain_episodes(teacher, n_episodes=10)
    policy = importlib.import_module(f"garage_lite.{backend}.policies").CategoricalMLPPolicy(
        env.spec
    )
    runner = LocalRunner(console=False)
    runner.setup(BC(env.spec, policy, episodes), env)
    runner.train(n_epochs=10, batch_size=2000)
    return policy, "CartPole-v1"


CASES = {
    "ppo": functools.partial(plain_loop, PPOAgent, "CartPole-v1", {"steps": 60_000}),
    "dqn": functools.partial(plain_loop, DQNAgent, "CartPole-v1", DQN_SETTINGS),
    "ddpg": functools.partial(plain_loop, DDPGAgent, "Pendulum-v1", DDPG_SETTINGS),
    "bc": cloning,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--backends", nargs="+", default=["torch", "tf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    for case in options.cases:
        for backend in options.backends:
            trained = (CASES[case](backend, seed) for seed in options.seeds)
            scores = [evaluate(*pair, 100, seed=EVALUATION_SEED).mean() for pair in trained]
            each = ", ".join(f"{score:.4g}" for score in scores)
            print(f"{case} {backend}: median {statistics.median(scores):.4g} of {each}", flush=True)


if __name__ == "__main__":
    main()
