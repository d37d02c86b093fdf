"""What a torch user would write. `users_tf` has the same names."""

import functools

import torch
from torch import nn

from garage_lite.torch.modules import MLP
from garage_lite.torch.policies import GaussianMLPPolicy

ones, zeros, relu, tanh, sine = nn.init.ones_, nn.init.zeros_, torch.relu, torch.tanh, torch.sin
NAMED_RELUS = [torch.relu, nn.functional.relu, nn.ReLU, nn.ReLU(), nn.ReLU(inplace=True)]
RANDOM_INITIALIZERS = [nn.init.xavier_uniform_, functools.partial(nn.init.normal_, std=0.1)]
he_normal, LearnedActivation = nn.init.kaiming_normal_, nn.PReLU


class Plain(nn.Module):
    """Takes vectors of 3, with or without actions."""

    def __init__(self, width=6):
        super().__init__()
        self.layer = nn.Linear(3, width)

    def forward(self, observations, actions=None):
        x = torch.tanh(self.layer(observations))
        return x if actions is None else torch.cat([x, actions], -1)


class Wrapping(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = MLP(3, 6, hidden_sizes=(4,))

    def forward(self, observations):
        return self.body(observations)


class Picking(nn.Module):
    def __init__(self, pick):
        super().__init__()
        self.pick = pick

    def forward(self, observations):
        return self.pick(observations)


def batch_norm():
    return nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 6), nn.Dropout(0.5))


NETWORKS = {
    "plain": Plain,
    "wrapping": Wrapping,
    "sequential": lambda: nn.Sequential(nn.LazyLinear(6), nn.Tanh()),
    "batch_norm": batch_norm,
}


class ShiftedPolicy(GaussianMLPPolicy):
    def __init__(self, env_spec, width, *, shift=0.0, **arguments):
        super().__init__(env_spec, hidden_sizes=(width,), output_w_init="orthogonal", **arguments)
        self.shift = shift
        self.before = nn.Linear(3, 3)

    def forward(self, observations):
        return super().forward(self.before(observations) + self.shift)


def native_optimizer(component):
    return torch.optim.Adam(component.parameters(), lr=0.01)


def native_step(component, optimizer, loss):
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()
