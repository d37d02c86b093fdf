"""garage's off-policy epoch: several rounds of collecting steps and then learning."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeGuard

import numpy as np

from garage_lite.algos import Loss, Minibatch, OffPolicyAlgorithm
from garage_lite.compat._algorithm import TranslatedAlgorithm
from garage_lite.compat._attributes import AttributeTable
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._evaluation import Evaluation
from garage_lite.compat._off_policy.minibatches import draw_transitions
from garage_lite.compat._performance import Performance
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import Agent, OptimizerSettings, ReplayBufferLike
from garage_lite.compat.replay_buffer.path_buffer import PathBuffer
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.trainer import Trainer
from garage_lite.core import EnvSpec, Optimizer, Tensor, tabular, tree
from garage_lite.core.errors import warn_caller
from garage_lite.core.protocols import Env
from garage_lite.core.settings import Count, Natural, check
from garage_lite.replay_buffer import Transitions

#: For speed, minibatches are drawn together, until their observations hold this many numbers.
_NUMBERS_PER_DRAW = 2**23


class OffPolicy(TranslatedAlgorithm):
    """An epoch is several *rounds*, each of which collects a batch and then takes gradient steps.

    Steps are stored in garage's `replay_buffer`, so the core's own buffer stays empty.
    """

    core: OffPolicyAlgorithm

    _discount: float
    _garage_attributes: ClassVar[AttributeTable] = {
        "_discount": "core.discount",
        "_min_buffer_size": "core.min_buffer_size",
        "_buffer_batch_size": "core.minibatch_size",
        "_max_episode_length_eval": "_evaluation.max_episode_length",
    }

    #: garage's column for each of the core's metrics.
    _columns: ClassVar[Mapping[str, str]]

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Agent,
        sampler: Sampler | None,
        max_path_length: int | None,
        *,
        replay_buffer: ReplayBufferLike,
        exploration_policy: Agent | None,
        steps_per_epoch: int,
        buffer_batch_size: int,
        evaluation: Evaluation,
        eval_env: Env | Sequence[Env] | None = None,
    ) -> None:
        super().__init__(env_spec, policy, sampler, max_path_length)
        if not _is_like_path_buffer(replay_buffer):
            refuse(self, "replay_buffer", replay_buffer, "Pass a PathBuffer or a HERReplayBuffer.")
        self.replay_buffer: PathBuffer = replay_buffer
        self.exploration_policy: Any = exploration_policy
        self._steps_per_epoch = check("steps_per_epoch", steps_per_epoch, Count)
        self._buffer_batch_size = check("buffer_batch_size", buffer_batch_size, Count)
        self._evaluation = evaluation
        self._eval_env = eval_env  # MTSAC may have a list of envs.
        self._last_return = math.nan

    def steps_in_epoch(self, batch_size: int) -> int:
        return batch_size * self._steps_per_epoch

    def train(self, trainer: Trainer) -> float:
        """Returns the average return of the last evaluation."""
        for _ in trainer.step_epochs():
            self._run_epoch(trainer)
            if metrics := self.core.take_metrics():
                self._log_learning(metrics)
        return self._last_return

    def _run_epoch(self, trainer: Trainer) -> None:
        for round_number in range(self._steps_per_epoch):
            self._run_round(trainer)
            if round_number == 0 and self._has_enough_steps:
                self._evaluate(trainer)
            trainer.step_itr += 1

    def _run_round(self, trainer: Trainer) -> None:
        self._learn_from(trainer.step_itr, self._explore(trainer))

    def _explore(self, trainer: Trainer, agent: Agent | None = None) -> EpisodeBatch:
        """Collect a round's batch. If an `agent` is given, the sampler acts with it from now on."""
        trainer.step_episode = episodes = trainer.obtain_episodes(trainer.step_itr, None, agent)
        if hasattr(self.exploration_policy, "update"):  # A user's own class may lack it.
            self.exploration_policy.update(episodes)
        return episodes

    def _learn_from(self, itr: int, episodes: EpisodeBatch) -> None:
        self._store(episodes)
        if self._has_enough_steps:
            self._take_gradient_steps(itr)

    def _store(self, episodes: EpisodeBatch) -> None:
        self.replay_buffer.add_episode_batch(episodes)

    @abc.abstractmethod
    def _take_gradient_steps(self, itr: int) -> None:
        """Take the gradient steps of round number `itr`."""

    @abc.abstractmethod
    def _log_minibatch(self, batch: Minibatch) -> None:
        """Log the columns that the core's metrics lack, by computing them on one minibatch."""

    @property
    def _has_enough_steps(self) -> bool:
        return self.replay_buffer.n_transitions_stored >= max(self.core.min_buffer_size, 1)

    def _shared_settings(self, min_buffer_size: float, gradient_steps: int) -> dict[str, int]:
        """The sizes that every off-policy algorithm of the core takes.

        The core is told the buffer's size only so that it refuses one that would not fit in memory.
        """
        least, buffer = check("min_buffer_size", min_buffer_size, Natural), self.replay_buffer
        capacity = buffer._capacity if isinstance(buffer, PathBuffer) else least + 1
        if least > capacity:
            warn_caller(
                f"min_buffer_size ({least}) exceeds capacity_in_transitions ({capacity}), so "
                "learning will never start."
            )
        return {
            "buffer_size": max(capacity, least),
            "min_buffer_size": least,
            "minibatch_size": self._buffer_batch_size,
            "gradient_steps": gradient_steps,
        }

    def _replay(self, step: Callable[[Minibatch], Loss], n_minibatches: int) -> None:
        """Draw `n_minibatches` minibatches from the buffer, and call `step` on each."""
        n_numbers = self._buffer_batch_size * self.env_spec.observation_space.flat_dim
        at_once = max(_NUMBERS_PER_DRAW // n_numbers, 1)
        for n_done in range(0, n_minibatches, at_once):
            self.core.replay_on(step, self._draw(min(at_once, n_minibatches - n_done)))

    def _draw(self, n_minibatches: int) -> Transitions:
        return draw_transitions(
            self.replay_buffer,
            self.core.env_spec,
            n_minibatches,
            self._buffer_batch_size,
            self.core.discount,
        )

    def _log_learning(self, metrics: Mapping[str, float]) -> None:
        for name, column in self._columns.items():
            if name in metrics:
                tabular.record(column, metrics[name])
        backend = self.core.backend
        with backend.no_grad():
            self._log_minibatch(backend.tensors(tree.index(self.core.prepare(self._draw(1)), 0)))

    def _log_values(self, values: Tensor, targets: Tensor) -> None:
        q, y = self.core.backend.arrays((values, targets))
        tabular.record("QFunction/AverageY", float(y.mean()))
        for name, numbers in {"Q": q, "Y": y}.items():
            tabular.record(f"QFunction/Max{name}", float(numbers.max()))
            tabular.record(f"QFunction/AverageAbs{name}", float(np.abs(numbers).mean()))

    def _evaluate(self, trainer: Trainer) -> Performance:
        performance, _ = self._play_evaluation(trainer.step_itr, [self._evaluation_env(trainer)])
        performance.record(trainer.step_itr)
        return performance

    def _evaluation_env(self, trainer: Trainer) -> Any:
        if self._eval_env is None:
            self._eval_env = trainer.get_env_copy()
        return self._eval_env

    def _play_evaluation(self, itr: int, envs: Sequence[Env]) -> tuple[Performance, list[str]]:
        """Returns the performance of the episodes, and the name of each one's task."""
        explorer = self.exploration_policy
        if explorer is None or not self._evaluation.explores:
            performance, tasks = self._evaluation.run(self.policy, envs, itr, self.core.discount)
        else:
            # Its parameters include its count of steps, which an evaluation must not advance.
            parameters = explorer.get_param_values()
            performance, tasks = self._evaluation.run(explorer, envs, itr, self.core.discount)
            explorer.set_param_values(parameters)
        self._last_return = float(performance.returns.mean())
        return performance, tasks


def fixed_evaluation(max_episode_length: int | None) -> Evaluation:
    """garage's evaluation for the algorithms that take no number of episodes: always 100."""
    return Evaluation(100, max_episode_length or 1000)


def apply_optimizer_settings(optimizer: Optimizer, settings: OptimizerSettings) -> None:
    """Assign all the settings except the learning rate, which is a setting of the algorithm."""
    for name, value in settings.items():
        if name != "lr":
            setattr(optimizer, name, value)


def _is_like_path_buffer(buffer: object) -> TypeGuard[PathBuffer]:
    """A user's buffer need not inherit from `PathBuffer`, as long as it has the same methods."""
    return hasattr(buffer, "n_transitions_stored")
