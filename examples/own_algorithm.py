"""REINFORCE in a few lines, written once for torch and TF.

python examples/own_algorithm.py [torch|tf] [epochs]
"""

import importlib
import sys

import numpy as np

from garage_lite import wrap_experiment
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, set_seed, tabular
from garage_lite.functional import discounted_returns


class Reinforce:
    """An algorithm needs only `policy` and `train`. Snapshots hold its attributes."""

    def __init__(self, policy, discount=0.99, lr=1e-2):
        self.policy, self.discount = policy, discount
        self.optimizer = policy.backend.optimizer(policy, lr=lr)

    def train(self, runner):
        for _ in runner.step_epochs():
            tabular.record("Loss", self.update(runner.obtain_episodes()))

    def update(self, batch):
        b = self.policy.backend
        episodes = batch.split()
        returns = np.concatenate([discounted_returns(e.rewards, self.discount) for e in episodes])
        advantages = b.tensor((returns - returns.mean()) / (returns.std() + 1e-8))

        def loss():
            return -b.mean(self.policy(batch.observations).log_prob(batch.actions) * advantages)

        return self.optimizer.minimize(loss)["Loss"]


def make(env_spec, backend, lr=1e-2):
    """With this, `train`, `bench` and `sweep` know it as own_algorithm:make."""
    policies = importlib.import_module(f"garage_lite.{backend}.policies")
    return Reinforce(policies.CategoricalMLPPolicy(env_spec, hidden_sizes=(32,)), lr=lr)


@wrap_experiment
def reinforce(ctxt, backend="torch", n_epochs=30, seed=1):
    set_seed(seed)
    env = GymEnv("CartPole-v1")
    runner = LocalRunner(ctxt)
    runner.setup(make(env.spec, backend), env)
    print("Last average return:", runner.train(n_epochs=int(n_epochs), batch_size=2000))


if __name__ == "__main__":
    reinforce(*sys.argv[1:])
