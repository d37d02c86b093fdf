"""Users' own algorithms, whose runs in `plain_runs` were written by format version 1."""

import collections
import copy
import random

import numpy as np
import torch

from garage_lite.algos import TrustRegion
from garage_lite.core import Configurable, Stateful, configurable
from garage_lite.replay_buffer import ReplayBuffer


def gradient_loss(policy, batch):
    rewards = torch.as_tensor(batch.rewards, dtype=torch.float32)
    return -(policy(batch.observations).log_prob(batch.actions) * rewards).mean()


class InTorch:
    """Modules, a tensor, an optimizer with a scheduler, and three sources of chance."""

    def __init__(self, policy):
        layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.2)
        self.policy, self.value = policy, torch.nn.Sequential(*layers)
        self.target = copy.deepcopy(self.value).requires_grad_(False).eval()
        self.offset = torch.zeros(1, requires_grad=True)
        fast = {"params": [*self.value.parameters(), self.offset], "lr": 0.1}
        self.optimizer = torch.optim.Adam([{"params": policy.parameters()}, fast], lr=0.01)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)
        self.rng, self.history = np.random.default_rng(0), collections.deque(maxlen=3)

    def train(self, runner):
        self.runner = runner
        for _ in runner.step_epochs():
            batch = runner.obtain_episodes()
            x = torch.as_tensor(batch.observations)
            error = ((self.value(x) - self.target(x) - self.offset) ** 2).mean()
            chance = self.rng.random() + random.random() + np.random.rand()
            loss = gradient_loss(self.policy, batch) * (chance + sum(self.history)) + error
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.scheduler.step()
            self.history.append(error.item())


class OverBackend:
    def __init__(self, policy):
        self.policy, self.backend = policy, policy.backend
        self.optimizer = self.backend.optimizer(policy, lr=0.01, max_grad_norm=1.0)
        self.step = self.backend.compile(self._step)
        self.buffer = ReplayBuffer(policy.env_spec, buffer_size=200)

    def _step(self, observations, actions, rewards):
        return self.optimizer.minimize(
            lambda: -self.backend.mean(self.policy(observations).log_prob(actions) * rewards)
        )

    def train(self, runner):
        for _ in runner.step_epochs():
            self.buffer.add(runner.obtain_steps())
            for _ in range(4):
                self.step(*self.buffer.sample(8, discount=0.9)[:3])


class InTrustRegion:
    def __init__(self, policy):
        self.policy, self.region = policy, TrustRegion(policy, self.loss, self.divergence)

    def loss(self, observations, actions, rewards, old):
        before = self.policy.distribution(self.policy.backend, **old).log_prob(actions)
        return -((self.policy(observations).log_prob(actions) - before).exp() * rewards).mean()

    def divergence(self, observations, actions, rewards, old):
        before = self.policy.distribution(self.policy.backend, **old)
        return before.kl(self.policy(observations)).mean()

    def train(self, runner):
        for _ in runner.step_epochs():
            batch = runner.obtain_episodes()
            old = self.policy.infer("distribution_parameters", batch.observations)
            rewards = batch.rewards.astype("f")
            self.region.step(batch.observations, batch.actions, rewards, old, limit=0.01)


class Counting:
    def __init__(self, policy):
        self.policy, self.optimizer, self.count = policy, policy.backend.optimizer(policy), 0

    def train(self, runner):
        for _ in runner.step_epochs():
            self.count += 1
            self.learn(runner.obtain_episodes())

    def learn(self, batch):
        self.optimizer.minimize(lambda: gradient_loss(self.policy, batch) * self.count)


class WithOwnState(Counting):
    def get_state(self):
        return {"count": self.count, "optimizer": self.optimizer.get_state()}

    def set_state(self, state):
        self.count = state["count"]
        self.optimizer.set_state(state["optimizer"])


class WithStateFields(Counting, Stateful):
    state_fields = ("policy", "optimizer", "count")


@configurable
class WithArguments(Counting, Configurable):
    policy: object
    state_fields = ("policy", "optimizer", "count")

    def __post_init__(self):
        super().__post_init__()
        self.optimizer, self.count = self.policy.backend.optimizer(self.policy), 0
