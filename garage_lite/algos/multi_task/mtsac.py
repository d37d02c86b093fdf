"""Multi-task soft actor-critic."""

from typing import Unpack

import numpy as np

from garage_lite.algos.loss import Loss
from garage_lite.algos.multi_task.base import MultiTask
from garage_lite.algos.off_policy.base import BufferSettings
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.sac import SAC
from garage_lite.core import Tensor, configurable, tabular
from garage_lite.replay_buffer import BalancedReplayBuffer, ReplayBuffer


@configurable
class MTSAC(SAC, MultiTask):
    """SAC on several tasks, with a temperature for each and equally many transitions of each.

    Yu et al. 2019, arXiv:1910.10897. The networks see the task's id. In `SAC`'s notation, with
    T_k the temperature of a transition's task k,

             critic loss = Σ_i mean((Q_i(s, a) - y)²)
                       y = r + discount * (min_i Q'_i(s', u') - T_k log π(u'|s'))
             policy loss = mean(T_k log π(u|s) - min_i Q_i(s, u))
        temperature loss = mean over tasks of log T_k * (entropy_k - target_entropy)

    Attributes:
        minibatch_size: The transitions of all tasks together. It is rounded up to a multiple of
            `n_tasks`.
        replay_buffer: By default a `BalancedReplayBuffer`. A plain one replays uniformly.
    """

    def check_settings(self) -> None:
        self.minibatch_size += -self.minibatch_size % self.n_tasks
        super().check_settings()

    def make_replay_buffer(self, **settings: Unpack[BufferSettings]) -> ReplayBuffer:
        return BalancedReplayBuffer(self.env_spec, n_tasks=self.n_tasks, **settings)

    @property
    def temperature_shape(self) -> tuple[int, ...]:
        return (self.n_tasks,)

    def temperatures_for(self, batch: Minibatch) -> Tensor:
        """T_k for each transition, where k is its task."""
        ids = self.task_one_hots(batch.observations)
        return self.backend.sum(ids * self.current_temperature(), -1)

    def estimate_entropy(self, log_probs: Tensor, batch: Minibatch) -> Tensor:
        """-mean(log π(u|s)) for each task, or `target_entropy` if the minibatch lacks that task."""
        b, ids = self.backend, self.task_one_hots(batch.observations)
        counts = b.sum(ids, 0)
        entropies = -b.sum(ids * log_probs[:, None], 0) / b.clip(counts, 1.0, np.inf)
        return b.where(counts > 0, entropies, self.target_entropy)

    def temperature_loss(self, entropy: Tensor) -> Loss | Tensor:
        """The mean over tasks k of log T_k * (entropy_k - target_entropy)."""
        return self.backend.mean(self.log_temperature() * (entropy - self.target_entropy))

    def log_metrics(self) -> None:
        super().log_metrics()
        for task, temperature in enumerate(self.backend.numpy(self.current_temperature())):
            tabular.record(f"Temperature/{task}", float(temperature))
