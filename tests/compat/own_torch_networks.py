"""Networks as a user of garage writes them in torch, and all that their tests need of compat."""

import numpy as np
import torch
from torch import nn

from garage_lite.compat import InOutSpec
from garage_lite.compat.torch import algos, distributions, modules, policies, q_functions
from garage_lite.compat.torch import value_functions as values
from garage_lite.compat.torch.policies.stochastic_policy import StochasticPolicy

__all__ = ["algos", "distributions", "modules", "nn", "policies", "q_functions", "torch", "values"]

ONES = {"hidden_w_init": nn.init.ones_, "output_w_init": nn.init.ones_}


class OwnGaussian(StochasticPolicy):
    def __init__(self, env_spec, kind=torch.distributions.Normal):
        super().__init__(env_spec, "own")
        sizes = env_spec.observation_space.flat_dim, env_spec.action_space.flat_dim
        self.net = modules.GaussianMLPTwoHeadedModule(*sizes, (3,), normal_distribution_cls=kind)

    def forward(self, observations):
        distribution = self.net(observations)
        return distribution, {"mean": distribution.mean, "seen": observations}


class OwnCategorical(StochasticPolicy):
    """Its logits are 0 and the mean of what its first layer makes of the observation."""

    def __init__(self, env_spec, has_cnn=False):
        super().__init__(env_spec, "own")
        self.first = nn.Identity()
        if has_cnn:
            spec = InOutSpec(env_spec.observation_space, None)
            options = {"kernel_sizes": 1, "strides": 1, "hidden_w_init": nn.init.ones_}
            self.first = modules.CNNModule(spec, "NHWC", (1,), **options)

    def forward(self, observations):
        shaped = observations.reshape(-1, *self.observation_space.shape)
        level = self.first(shaped).flatten(1).mean(1)
        logits = torch.stack([0 * level, level], 1)
        return torch.distributions.Categorical(logits=logits), {"level": level}


class OwnBeta(StochasticPolicy):
    def forward(self, observations):
        ones = torch.ones(len(observations), 1)
        return torch.distributions.Beta(ones, ones), {}


class Expert(policies.Policy):
    def __init__(self, env_spec):
        super().__init__(env_spec, "expert")
        self.n_resets = 0

    def get_action(self, observation):
        return np.array([3.0]), {}

    def get_actions(self, observations):
        raise NotImplementedError

    def reset(self):
        self.n_resets += 1


class Shifted(policies.DeterministicMLPPolicy):
    def forward(self, observations):
        return self._module(observations) + 5


class Obstinate(policies.GaussianMLPPolicy):
    def get_action(self, observation):
        return np.array([0.25]), super().get_action(observation)[1]


class Labelled(policies.GaussianMLPPolicy):
    label = "only adds"


class Doubled(q_functions.ContinuousMLPQFunction):
    def forward(self, observations, actions):
        return 2 * super().forward(observations, actions)


class OwnCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 1)

    def forward(self, observations, actions):
        return self.layer(torch.cat([observations, actions], 1))


class OwnValue(values.ValueFunction):
    """Its loss leads `level` to 7, whatever the returns are."""

    def __init__(self, env_spec):
        super().__init__(env_spec, "own_value")
        self.level = nn.Parameter(torch.tensor(6.0))

    def forward(self, obs):
        return self.level + 0 * obs[..., 0]

    def compute_loss(self, obs, returns):
        return (self.level - 7) ** 2


def weights(module):
    return torch.cat([each.detach().flatten() for each in module.parameters()]).numpy()
