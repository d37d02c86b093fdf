"""TD3 with behavioural cloning."""

import numpy as np

from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.off_policy.base import checked_step
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.td3 import TD3
from garage_lite.algos.offline.base import OfflineAlgorithm
from garage_lite.core import Tensor, configurable, tree
from garage_lite.core.schedules import Schedule


@configurable
class TD3BC(OfflineAlgorithm, TD3):
    """TD3 on a dataset, with a policy that is also pulled towards the recorded actions.

    Fujimoto and Gu 2021, arXiv:2106.06860. With Q' and π' the target networks,

        critic loss = Σ_i mean((Q_i(s, a) - y)²)
                  y = r + discount * min_i Q'_i(s', π'(s') + clipped noise)
        policy loss = -λ mean(Q_1(s, π(s))) + mean((π(s) - a)²)
                  λ = q_weight / mean(|Q_1(s, π(s))|),  without gradient

    The distance is that of actions scaled to [-1, 1], so `q_weight` suits any bounds. The paper
    also standardises the observations: give the networks `normalize_obs=True`, as the preset does.

    Attributes:
        q_weight: The paper's alpha. 0 is plain behavioural cloning, and higher values trust the
            critic more.
    """

    lr: Schedule = 3e-4
    q_weight: Schedule = 2.5

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """-λ mean(Q_1(s, π(s))) + mean((π(s) - a)²), as in Fujimoto and Gu 2021."""
        b, space = self.backend, self.env_spec.action_space
        actions = self.policy(batch.observations).mode
        values = self.critics[0](batch.observations, actions)
        size = b.maximum(b.stop_gradient(b.mean(b.abs(values))), 1e-8)
        radius = np.where(space.low < space.high, space.high / 2 - space.low / 2, 1.0)
        distance = b.mean(b.square((actions - batch.actions) / b.tensor(radius)))
        gain = self.scheduled("q_weight") * b.mean(values) / size
        return Loss(distance - gain, {"CloningLoss": distance})

    def update(self, env_step: int) -> None:
        """TD3's update, sped up: whole rounds of `policy_delay` steps share one compiled call."""
        n_steps, delay = self.gradient_steps, self.policy_delay
        if n_steps % delay or self._critic_steps % delay or self.buffer.prioritized:
            super().update(env_step)
            return
        batches = self.prepare(self.sample(n_steps))
        rounds = tree.map_leaves(lambda x: x.reshape(-1, delay, *x.shape[1:]), batches)
        self.record_metrics(self.compiled_loop(self._round_of_steps)(rounds))
        self._critic_steps += n_steps

    def _round_of_steps(self, batches: Minibatch) -> Metrics:
        for index in range(self.policy_delay - 1):
            self.critic_step(tree.index(batches, index))
        return checked_step(self.gradient_step, tree.index(batches, self.policy_delay - 1)).metrics
