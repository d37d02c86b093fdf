"""The loop that off-policy algorithms share."""

import abc
from typing import Any, ClassVar

from garage_lite.algos.algorithm import Algorithm, Runner
from garage_lite.core import ConfigError, StepBatch, configurable, tree
from garage_lite.core.settings import Count, Fraction, Natural
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import Exploration


@configurable
class OffPolicyAlgorithm(Algorithm):
    """After every `train_every` env steps it takes `gradient_steps` steps on replayed minibatches.

    Attributes:
        replay_buffer: A buffer of your own, in place of one of `buffer_size` transitions.
        min_buffer_size: Until the buffer holds this many, it acts at random and does not learn.
        train_every: In env steps, over all envs, so `n_envs` does not change the replay ratio.
    """

    replay_buffer: ReplayBuffer | None = None
    buffer_size: Count = 1_000_000
    min_buffer_size: Natural = 1_000
    discount: Fraction = 0.99
    minibatch_size: Count = 256
    train_every: Count = 1
    gradient_steps: Count = 1

    state_fields: ClassVar[tuple[str, ...]] = ("buffer", "_env_steps")

    def __post_init__(self) -> None:
        self._made_buffer = self.replay_buffer is None
        super().__post_init__()
        if self.replay_buffer is None:
            self.replay_buffer = ReplayBuffer(self.env_spec, self.buffer_size)
        self._require("replay_buffer", ReplayBuffer, "a garage_lite.replay_buffer.ReplayBuffer")
        self.buffer, self.buffer_size = self.replay_buffer, self.replay_buffer.buffer_size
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
        for _ in runner.step_epochs():
            n_left = runner.batch_size
            while n_left > 0:
                n_until_update = self.train_every - self._env_steps % self.train_every
                exploration = self.exploration(runner.progress)
                steps = runner.obtain_steps(min(n_until_update, n_left), exploration=exploration)
                self.learn(steps, runner.progress)
                n_left -= len(steps)
            self._record_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        self.buffer.add(steps)
        self._observe(tree.merge_leading(steps.observations))
        before, self._env_steps = self._env_steps, self._env_steps + len(steps)
        if self.is_warming_up:
            return
        first_due = before - before % self.train_every + self.train_every
        for env_step in range(first_due, self._env_steps + 1, self.train_every):
            self._improve(env_step, progress)

    @abc.abstractmethod
    def exploration(self, progress: float) -> Exploration | None:
        """How to disturb the policy's actions at this point of the run."""

    @abc.abstractmethod
    def _improve(self, env_step: int, progress: float) -> None:
        """Take the `gradient_steps` steps that fell due at this env step."""

    def _observe(self, observations: tree.Tree) -> None:
        self._update_obs_statistics(observations, self.policy)
