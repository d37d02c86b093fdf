"""garage's behavioural cloning."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np
import torch

from garage_lite import algos
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED, TranslatedAlgorithm
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import TimeStepBatch, to_tree
from garage_lite.compat._evaluation import Evaluation
from garage_lite.compat._facade import core_of
from garage_lite.compat._functions import _Default, log_performance, read_optimizer
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import Agent, OptimizerChoice, TrainablePolicy
from garage_lite.compat.torch._optimizer_settings import optimizer_settings
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.core import ConfigError, EnvSpec, tabular, tree
from garage_lite.core.settings import BatchSize, Count, check
from garage_lite.sampler.actors import can_act

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler
    from garage_lite.compat.trainer import Trainer

_CORE_LOSSES = {"log_prob": "log_prob", "mse": "sampled_mse"}
_DEFAULT_LR = _Default(1e-3)


class BC(TranslatedAlgorithm):
    """Fits `learner` to an expert's actions, in one pass over each epoch's steps.

    Each epoch starts by scoring the learner in 100 deterministic episodes.

    Args:
        batch_size: The fewest steps that an epoch takes from recorded batches. An expert plays
            the `batch_size` of `Trainer.train`, or this one if that has none.
        source: An expert policy, or `TimeStepBatch`es, which are used in turn, over and over.
        loss: "log_prob" is -mean(log π(a|s)) for the expert's actions a. "mse" is the mean squared
            difference between those and actions that the learner samples.
        name: The prefix of its columns in the log.
    """

    core: algos.BC

    _garage_attributes: ClassVar[AttributeTable] = {
        "_minibatches_per_epoch": "core.n_minibatches",
        **refused("learner", FIXED_NETWORK),
        **refused("_obtain_samples _compute_loss", NEVER_CALLED),
        **refused("_source _optimizer _loss _eval_env"),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        learner: TrainablePolicy,
        *,
        batch_size: int,
        source: Agent | Iterable[TimeStepBatch] | TimeStepBatch | None = None,
        sampler: "Sampler | None" = None,
        policy_optimizer: OptimizerChoice = torch.optim.Adam,
        policy_lr: float | _Default = _DEFAULT_LR,
        loss: str = "log_prob",
        minibatches_per_epoch: int = 16,
        name: str = "BC",
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(env_spec, learner, sampler, max_path_length)
        if loss not in _CORE_LOSSES:
            refuse(self, "loss", loss, "Choose 'log_prob' or 'mse'.")
        self.exploration_policy: Agent | None = None
        self._recordings: _Recordings | None = None
        if can_act(source):
            self.exploration_policy = cast(Agent, source)
        elif isinstance(source, Iterable | TimeStepBatch):
            self._recordings = _Recordings(source)
        else:
            refuse(self, "source", source, "Pass an expert policy, or a list of TimeStepBatches.")
        self._batch_size = check("batch_size", batch_size, BatchSize)
        self._name = name
        self._evaluation = Evaluation(n_episodes=100, max_episode_length=1000)
        cls, arguments = read_optimizer(policy_optimizer, lr=policy_lr)
        settings = optimizer_settings(cls, **arguments)
        self.core = algos.BC(
            env_spec,
            core_of(learner),
            core_of(self.exploration_policy),
            loss=_CORE_LOSSES[loss],
            lr=settings.get("lr", algos.BC.lr),
            update_epochs=1,
            n_minibatches=check("minibatches_per_epoch", minibatches_per_epoch, Count),
        )
        self.core.optimizer = self.core.make_optimizer(self.core.policy, **settings)

    @property
    def learner(self) -> Policy:
        return self.policy

    def steps_in_epoch(self, batch_size: int) -> int:
        return batch_size or self._batch_size

    def train(self, trainer: "Trainer") -> None:
        for epoch in trainer.step_epochs():
            with contextlib.closing(trainer.get_env_copy()) as env:
                performance, _ = self._evaluation.run(self.learner, [env], epoch, discount=1.0)
            performance.record(epoch)
            losses = self._train_once(trainer, epoch)
            tabular.record(f"{self._name}/MeanLoss", np.mean(losses))
            tabular.record(f"{self._name}/StdLoss", np.std(losses))

    def _train_once(self, trainer: "Trainer", epoch: int) -> np.ndarray:
        """Learn from an epoch's steps, and return the loss of each minibatch."""
        if self._recordings is None:
            size = self.steps_in_epoch(trainer.batch_size or 0)
            episodes = trainer.obtain_episodes(epoch, size, agent_update=self.exploration_policy)
            log_performance(epoch, episodes, 1.0, prefix="Expert")
            batches: list[TimeStepBatch] = [episodes]
        else:
            batches = self._recordings.take(self._batch_size)
        observations, actions = tree.concatenate([(b.observations, b.actions) for b in batches])
        metrics = self.core.learn(
            to_tree(self.env_spec.observation_space, observations),
            to_tree(self.env_spec.action_space, actions),
        )
        self.core.take_metrics()  # It raises an error if the loss has diverged.
        return self.core.backend.arrays(metrics)["Loss"]


class _Recordings:
    """Cycles through recorded batches. Unlike `itertools.cycle`, it can be kept in a snapshot."""

    def __init__(self, source: Iterable[TimeStepBatch] | TimeStepBatch) -> None:
        batches = [source] if isinstance(source, TimeStepBatch) else source
        is_finite = isinstance(batches, Collection)
        self._batches = list(batches) if is_finite else []
        self._unread: Iterator[TimeStepBatch] | None = None if is_finite else iter(batches)
        self._position = 0

    def take(self, n_steps: int) -> list[TimeStepBatch]:
        """The next whole batches, until they hold this many steps."""
        taken = []
        while n_steps > 0:
            batch = self._next()
            taken.append(batch)
            n_steps -= len(batch.actions)
        return taken

    def _next(self) -> TimeStepBatch:
        if self._unread is not None:
            batch = next(self._unread, None)
            if batch is None:
                self._unread = None
            else:
                self._batches.append(batch)
        if self._position == len(self._batches):
            if not any(len(batch.actions) for batch in self._batches):
                raise ConfigError("BC's source has no steps: pass batches that hold some.")
            self._position = 0
        self._position += 1
        return self._batches[self._position - 1]
