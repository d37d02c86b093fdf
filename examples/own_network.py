"""SAC with a torch network of your own as the policy's body."""

import torch

from garage_lite import wrap_experiment
from garage_lite.algos import SAC
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, set_seed
from garage_lite.torch.policies import TanhGaussianMLPPolicy
from garage_lite.torch.q_functions import ContinuousMLPQFunction


class Residual(torch.nn.Module):
    def __init__(self, n_inputs, width=64):
        super().__init__()
        self.entry, self.block = torch.nn.Linear(n_inputs, width), torch.nn.Linear(width, width)

    def forward(self, observations):
        features = self.entry(observations).relu()
        return features + self.block(features).relu()


@wrap_experiment
def pendulum(ctxt, seed=1):
    set_seed(seed)
    env = GymEnv("Pendulum-v1")
    policy = TanhGaussianMLPPolicy(env.spec, network=Residual(env.observation_space.flat_dim))
    critics = [ContinuousMLPQFunction(env.spec) for _ in range(2)]
    runner = LocalRunner(ctxt, n_threads=1)
    runner.setup(SAC(env.spec, policy, *critics, lr=1e-3, min_buffer_size=300), env)
    print("Last average return:", runner.train(n_epochs=50, batch_size=200))


pendulum()
