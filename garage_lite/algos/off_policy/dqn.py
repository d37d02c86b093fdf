"""Deep Q-learning (Mnih et al. 2015), with double Q-learning (van Hasselt et al. 2016)."""

from dataclasses import field
from typing import Any

from garage_lite.algos.off_policy.base import OffPolicyAlgorithm
from garage_lite.components.policies import DiscreteQFArgmaxPolicy
from garage_lite.core import ConfigError, Linear, Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Positive
from garage_lite.functional import huber_loss, q_learning_targets
from garage_lite.replay_buffer import Transitions
from garage_lite.sampler import EpsilonGreedy

Metrics = dict[str, Tensor]


@configurable
class DQN(OffPolicyAlgorithm):
    """Regresses Q-values on targets from a lagging copy. For dueling, see the Q-function.

    Attributes:
        qf: The Q-function of `policy`, which is the default.
        epsilon: The probability of a random action.
        target_update_every: Env steps between copies to the target network.
        double: Let the online network choose the next action, which the target network values.
    """

    qf: Any = field(default=None, kw_only=False)
    lr: Schedule = 1e-4
    minibatch_size: Count = 32
    train_every: Count = 4
    epsilon: Schedule = Linear(1.0, 0.05, fraction=0.1)
    target_update_every: Count = 1_000
    double: bool = True
    max_grad_norm: Positive | None = 10.0

    state_fields = ("target_qf", "optimizer", "_target_period")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("policy", DiscreteQFArgmaxPolicy, "a DiscreteQFArgmaxPolicy")
        own_qf = self.policy.qf  # type: ignore[attr-defined]
        if self.qf is not None and self.qf is not own_qf:
            raise ConfigError("DQN's qf must be the one that its policy was built on.")
        self.qf = own_qf
        self.target_qf = self.qf.clone("target_qf")
        self._target_period = 0
        self.optimizer = self.backend.optimizer(self.qf, max_grad_norm=self.max_grad_norm)
        self._take_steps = self.backend.compile_loop(self._step, optimize=self.compile)

    def exploration(self, progress: float) -> EpsilonGreedy:
        return EpsilonGreedy(1.0 if self.is_warming_up else value_at(self.epsilon, progress))

    def _improve(self, env_step: int, progress: float) -> None:
        if env_step // self.target_update_every > self._target_period:
            self.backend.polyak(self.target_qf, self.qf)
            self._target_period = env_step // self.target_update_every
        shape = (self.gradient_steps, self.minibatch_size)
        minibatches = self.buffer.sample(shape, discount=self.discount)
        self._note(self._take_steps(minibatches, value_at(self.lr, progress)))
        self._note({"Epsilon": value_at(self.epsilon, progress)})

    def _step(self, minibatch: Transitions, lr: Tensor) -> Metrics:
        return self.optimizer.minimize(lambda: self._loss(minibatch), lr=lr)

    def _loss(self, batch: Transitions) -> tuple[Tensor, Metrics]:
        b = self.backend
        with b.no_grad():
            targets = q_learning_targets(
                b,
                rewards=batch.rewards,
                discounts=batch.discounts,
                next_values=self.target_qf(batch.next_observations),
                selector_values=self.qf(batch.next_observations) if self.double else None,
            )
        columns = batch.actions - int(self.env_spec.action_space.start)
        values = b.pick(self.qf(batch.observations), columns)
        return huber_loss(b, predictions=values, targets=targets), {"AverageQ": b.mean(values)}
