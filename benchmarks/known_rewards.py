"""How close the known reward functions are to the envs' own rewards.

    python benchmarks/known_rewards.py [--steps 5000]

The player acts at random. An error is given beside the spread of the true rewards.
"""

import argparse

import numpy as np

from garage_lite.core import get_backend, tree
from garage_lite.envs import GymEnv
from garage_lite.functional.known_envs import KNOWN_ENVS
from garage_lite.np.policies import GaussianMLPPolicy
from garage_lite.sampler import EpsilonGreedy, LocalSampler


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=5000)
    n_steps = parser.parse_args().steps
    print("| env | RMS error | mean error | spread of rewards | wrong terminals |")
    print("|---|---|---|---|---|")
    for env_id, known in KNOWN_ENVS.items():
        env = GymEnv(env_id)
        with LocalSampler(env, seed=1) as sampler:
            policy = GaussianMLPPolicy(env.spec)
            steps = sampler.obtain_steps(policy, n_steps, exploration=EpsilonGreedy(1.0))
        arrays = tree.index(
            (steps.observations, steps.actions, steps.next_observations), np.s_[:, 0]
        )
        errors = known.reward(get_backend("np"), *arrays) - steps.rewards[:, 0]
        n_wrong = np.sum(known.terminal(get_backend("np"), *arrays) != steps.terminals[:, 0])
        print(
            f"| {env_id} | {np.sqrt(np.mean(errors**2)):.4f} | {errors.mean():.4f} | "
            f"{steps.rewards.std():.2f} | {n_wrong} |"
        )


if __name__ == "__main__":
    main()
