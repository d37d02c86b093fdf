"""Networks and algorithms as users write them."""

import torch

from garage_lite.algos import PPO
from garage_lite.components import Policy
from garage_lite.core import configurable
from garage_lite.torch.baselines import GaussianMLPBaseline
from garage_lite.torch.native import TorchModule
from garage_lite.torch.policies import CategoricalMLPPolicy
from garage_lite.torch.q_functions import DiscreteMLPQFunction

SMALL = {"hidden_sizes": (4,)}


def body():
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Tanh())


class NarrowQ(DiscreteMLPQFunction):
    def __init__(self, spec, width=4):
        super().__init__(spec, hidden_sizes=(width,))


class Forwarding(CategoricalMLPPolicy):
    def __init__(self, spec, **settings):
        super().__init__(spec, **SMALL, **settings)


class Mixing(CategoricalMLPPolicy):
    def features(self, observations):
        return self.mixer(super().features(observations))


class WithDeviceArgument(Mixing):
    def __init__(self, spec, device):
        super().__init__(spec, device=device, **SMALL)
        self.mixer = torch.nn.Linear(4, 4, device=device)


class WithOwnLayer(Mixing):
    def __init__(self, spec):
        super().__init__(spec, **SMALL)
        self.mixer = torch.nn.Linear(4, 4)


@configurable
class WithLaterLayer(Mixing):
    def __post_init__(self):
        super().__post_init__()
        self.mixer = torch.nn.Linear(4, 4)


POLICIES = {
    "built-in": lambda spec, device: CategoricalMLPPolicy(spec, device=device, **SMALL),
    "network": lambda spec, device: CategoricalMLPPolicy(spec, network=body(), device=device),
    "moved-network": lambda spec, device: CategoricalMLPPolicy(spec, network=body()).to(device),
    "forwarding": lambda spec, device: Forwarding(spec, device=device),
    "device-argument": WithDeviceArgument,
    "own-layer": lambda spec, device: WithOwnLayer(spec).to(device),
    "later-layer": lambda spec, device: WithLaterLayer(spec, **SMALL).to(device),
}


def ppo(spec, device, policy="network", cls=PPO, **settings):
    baseline = GaussianMLPBaseline(spec, device=device, **SMALL)
    settings = {"update_epochs": 1, "minibatch_size": 16, **settings}
    return cls(spec, POLICIES[policy](spec, device), baseline, **settings)


def with_dropout(spec, device):
    network = torch.nn.Sequential(torch.nn.Linear(3, 16), torch.nn.Dropout(0.5))
    policy = CategoricalMLPPolicy(spec, network=network, device=device)
    return PPO(spec, policy, GaussianMLPBaseline(spec, device=device, **SMALL), update_epochs=2)


def nadam(variables, lr):
    return torch.optim.NAdam(variables, lr)


class Learner:
    """Keeps all kinds of torch's objects, with no word on how to store or move them."""

    def __init__(self, spec, device):
        self.device, self.torch_device = device, torch.device(device)
        self.policy = CategoricalMLPPolicy(spec, device=device, **SMALL)
        self.critic = torch.nn.Linear(3, 1).to(device)
        self.scale = torch.ones(2, device=device, requires_grad=True)
        self.sums = {"loss": torch.zeros((), device=device)}
        self.generator, self.first_draws = torch.Generator().manual_seed(3), torch.get_rng_state()
        variables = [*self.policy.parameters(), *self.critic.parameters(), self.scale]
        self.optimizer = torch.optim.Adam(variables, 0.05)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimizer, 1, 0.5)

    def train(self, runner):
        for _ in runner.step_epochs():
            x = torch.randn(8, 3, generator=self.generator).to(self.device)
            target = self.critic(x) + torch.ones(2, device=self.torch_device)
            loss = (self.policy(x).logits * self.scale - target).square().mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.schedule.step()
            self.sums["loss"] += loss.detach()


class LearnerWithState(Learner):
    def __init__(self, spec, device):
        super().__init__(spec, device)
        self.schedule.gamma = 1.0

    def get_state(self):
        parts = {"critic": self.critic.state_dict(), "optimizer": self.optimizer.state_dict()}
        tensors = {"scale": self.scale.detach(), "draws": self.generator.get_state()}
        return {**parts, **tensors, "sums": self.sums}

    def set_state(self, state):
        self.critic.load_state_dict(state["critic"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.scale.data, self.sums = state["scale"], state["sums"]
        self.generator.set_state(state["draws"])


class Averaging(PPO):
    """A built-in algorithm with a tensor of the user's."""

    def __post_init__(self):
        super().__post_init__()
        self.average = torch.zeros(2, device=self.policy.device)

    def update(self, samples):
        super().update(samples)
        self.average += self.policy.output_bias.detach()


class Actor:
    """A policy that is no component."""

    def __init__(self, device):
        self.device, self.layer = torch.device(device), torch.nn.Linear(3, 2).to(device)

    def get_action(self, observation):
        scores = self.layer(torch.tensor(observation, device=self.device))
        return int(scores.argmax()), {"scores": scores.tolist()}


class Shrinker:
    """Has no component at all."""

    def __init__(self, device):
        self.policy = Actor(device)
        self.on_host = torch.arange(3.0)

    def train(self, runner):
        for _ in runner.step_epochs():
            runner.obtain_steps()
            self.policy.layer.weight.data *= float(self.on_host.numpy().mean()) / 2


class Board(torch.nn.Linear):
    def __init__(self):
        super().__init__(27, 4)

    def forward(self, observations):
        return super().forward(observations["observation"].flatten(1))


class Weightless(TorchModule, Policy):
    def get_action(self, observation):
        return 0, {}
