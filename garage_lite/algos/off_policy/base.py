"""The loop that off-policy algorithms share."""

import abc
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from garage_lite.algos.algorithm import Algorithm, Metrics, Runner
from garage_lite.core import ConfigError, Linear, StepBatch, configurable, tree
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Fraction, Natural, NonNegative
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer import HER, ReplayBuffer, Transitions
from garage_lite.sampler import EpsilonGreedy, Exploration

_BUFFER_SETTINGS = ("buffer_size", "prioritized", "priority_alpha", "her")


@configurable
class OffPolicyAlgorithm(Algorithm):
    """After every `train_every` env steps it takes `gradient_steps` steps on replayed minibatches.

    Attributes:
        replay_buffer: A buffer of your own. Its settings then replace `buffer_size`,
            `prioritized`, `priority_alpha` and `her`, which `ReplayBuffer` describes.
        min_buffer_size: Until the buffer holds this many, it acts at random and does not learn.
        priority_beta: How fully importance weights undo prioritised sampling.
        n_steps: How many rewards a target sums before it bootstraps.
        train_every: In env steps, over all envs, so `n_envs` does not change the replay ratio.
    """

    replay_buffer: ReplayBuffer | None = None
    buffer_size: Count = 1_000_000
    min_buffer_size: Natural = 1_000
    prioritized: bool = False
    priority_alpha: NonNegative = 0.5
    priority_beta: Schedule = Linear(0.4, 1.0)
    her: HER | None = None
    n_steps: Count = 1
    discount: Fraction = 0.99
    minibatch_size: Count = 256
    train_every: Count = 1
    gradient_steps: Count = 1

    state_fields: ClassVar[tuple[str, ...]] = ("buffer", "_env_steps")

    def __post_init__(self) -> None:
        self._made_buffer = self.replay_buffer is None
        super().__post_init__()
        if self.policy.memory_size:
            raise ConfigError(f"{type(self).__name__} cannot train a recurrent policy. Use PPO.")
        if self.replay_buffer is None:
            settings = {name: getattr(self, name) for name in _BUFFER_SETTINGS}
            self.replay_buffer = ReplayBuffer(self.env_spec, **settings)
        self._require("replay_buffer", ReplayBuffer, "a garage_lite.replay_buffer.ReplayBuffer")
        self.buffer = self.replay_buffer
        for name in _BUFFER_SETTINGS:
            setattr(self, name, getattr(self.buffer, name))
        if self.min_buffer_size > self.buffer_size:
            raise ConfigError(
                f"min_buffer_size ({self.min_buffer_size}) exceeds buffer_size "
                f"({self.buffer_size}), so learning would never start."
            )
        self._env_steps = 0

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        if self._made_buffer and "replay_buffer" in arguments:
            arguments["replay_buffer"] = None  # It is in the state, and too large to store twice.
        return arguments

    @property
    def is_warming_up(self) -> bool:
        return len(self.buffer) < self.min_buffer_size

    def train(self, runner: Runner) -> None:
        for _ in self._epochs(runner):
            n_left = runner.batch_size
            while n_left > 0:
                n_until_update = self.train_every - self._env_steps % self.train_every
                exploration = self.exploration(runner.progress)
                steps = runner.obtain_steps(min(n_until_update, n_left), exploration=exploration)
                self.learn(steps, runner.progress)
                n_left -= len(steps)
            self._record_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        """Store steps, and update if that is due. `progress`, from 0 to 1, drives schedules."""
        n_missing = self.min_buffer_size - len(self.buffer)
        self.buffer.add(steps)
        self._update_obs_statistics(
            tree.merge_leading(steps.observations), *self._online_networks()
        )
        # No update falls due for the steps that only fill the buffer, however they are batched.
        earliest = self._env_steps + max(n_missing, 1)
        self._env_steps += len(steps)
        first_due = earliest + -earliest % self.train_every
        for env_step in range(first_due, self._env_steps + 1, self.train_every):
            self._improve(env_step, progress)

    def exploration(self, progress: float) -> Exploration | None:
        """How to disturb the policy's actions at this point of the run."""
        return EpsilonGreedy(1.0) if self.is_warming_up else self._explore(progress)

    @abc.abstractmethod
    def _explore(self, progress: float) -> Exploration | None: ...

    @abc.abstractmethod
    def _improve(self, env_step: int, progress: float) -> None:
        """Take the `gradient_steps` steps that fell due at this env step."""

    def _epochs(self, runner: Runner) -> Iterator[int]:
        return runner.step_epochs()

    def _online_networks(self) -> list[Any]:
        return [self.policy]

    def _replay(
        self,
        loop: Callable[..., Metrics],
        n_minibatches: int,
        noise: Tree,
        lr: Schedule,
        progress: float,
    ) -> None:
        """Run `step((minibatch, noise), lr)` on new minibatches. Its `Errors` set priorities."""
        minibatches = self._sample((n_minibatches, self.minibatch_size), progress)
        metrics = loop((minibatches._replace(ids=None), noise), value_at(lr, progress))
        errors = metrics.pop("Errors")
        if self.prioritized:
            self.buffer.update_priorities(minibatches.ids, np.abs(self.backend.numpy(errors)))
        self._note(metrics)

    def _sample(self, shape: tuple[int, int], progress: float) -> Transitions:
        beta = value_at(self.priority_beta, progress)
        return self.buffer.sample(shape, discount=self.discount, n_steps=self.n_steps, beta=beta)

    def _normal(self, *shape: int) -> np.ndarray:
        return self._rng.standard_normal(shape, np.float32)
