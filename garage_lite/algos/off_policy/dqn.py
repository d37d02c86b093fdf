"""Deep Q-learning (Mnih et al. 2015), with double Q-learning (van Hasselt et al. 2016)."""

from dataclasses import field
from typing import Any, ClassVar

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.off_policy.base import OffPolicyAlgorithm
from garage_lite.components.policies import DiscreteQFArgmaxPolicy
from garage_lite.core import ConfigError, Linear, Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Positive
from garage_lite.functional import huber_loss, q_learning_targets
from garage_lite.replay_buffer import Transitions
from garage_lite.sampler import EpsilonGreedy

#: The noise of a noisy Q-function for the values, the targets and the choice of the next action.
Noise = tuple[Tensor, Tensor, Tensor]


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
    adam_epsilon: Positive = 1e-8

    state_fields: ClassVar[tuple[str, ...]] = ("target_qf", "optimizer", "_target_period")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("policy", DiscreteQFArgmaxPolicy, "a DiscreteQFArgmaxPolicy")
        own_qf = self.policy.qf  # type: ignore[attr-defined]
        if self.qf is not None and self.qf is not own_qf:
            raise ConfigError(f"{type(self).__name__}'s qf must be the one that its policy uses.")
        self.qf = own_qf
        self._check_qf()
        self.target_qf = self.qf.clone("target_qf")
        self._target_period = 0
        self.optimizer = self.backend.optimizer(
            self.qf, max_grad_norm=self.max_grad_norm, epsilon=self.adam_epsilon
        )
        self._take_steps = self.backend.compile_loop(self._step, optimize=self.compile)

    def _check_qf(self) -> None:
        if self.qf.n_atoms or self.qf.n_quantiles:
            raise ConfigError("A Q-function with n_atoms needs Rainbow; with n_quantiles, QRDQN.")

    def _explore(self, progress: float) -> EpsilonGreedy:
        return EpsilonGreedy(value_at(self.epsilon, progress))

    def _improve(self, env_step: int, progress: float) -> None:
        if env_step // self.target_update_every > self._target_period:
            self.backend.polyak(self.target_qf, self.qf)
            self._target_period = env_step // self.target_update_every
        size = self.qf.noise_size
        noise = tuple(self._normal(self.gradient_steps, size) if size else None for _ in range(3))
        self._replay(self._take_steps, self.gradient_steps, noise, self.lr, progress)
        self._note({"Epsilon": value_at(self.epsilon, progress)})

    def _step(self, inputs: tuple[Transitions, Noise], lr: Tensor) -> Metrics:
        return self.optimizer.minimize(lambda: self._loss(*inputs), lr=lr)

    def _loss(self, batch: Transitions, noise: Noise) -> tuple[Tensor, Metrics]:
        b, following = self.backend, batch.next_observations
        with b.no_grad():
            targets = q_learning_targets(
                b,
                rewards=batch.rewards,
                discounts=batch.discounts,
                next_values=_call(self.target_qf, following, noise[1]),
                selector_values=_call(self.qf, following, noise[2]) if self.double else None,
            )
        values = b.pick(_call(self.qf, batch.observations, noise[0]), self._columns(batch))
        loss = huber_loss(b, predictions=values, targets=targets, weights=batch.weights)
        return loss, {"AverageQ": b.mean(values), "Errors": targets - values}

    def _columns(self, batch: Transitions) -> Tensor:
        start = int(self.env_spec.action_space.start)
        return batch.actions - start if start else batch.actions

    def _distributions(self, batch: Transitions, noise: Noise) -> tuple[Tensor, Tensor]:
        """A distributional Q-function's outputs for the action, and for the best next one."""
        b, following = self.backend, batch.next_observations

        def of_action(outputs: Tensor, columns: Tensor) -> Tensor:
            return b.sum(outputs * b.one_hot(columns, outputs.shape[1])[:, :, None], 1)

        with b.no_grad():
            outputs = self.target_qf.outputs(following, noise[1])
            chooser = self.qf.outputs(following, noise[2]) if self.double else outputs
            best = of_action(outputs, b.argmax(self.qf.values_of(chooser, following)))
        return of_action(self.qf.outputs(batch.observations, noise[0]), self._columns(batch)), best


def _call(qf: Any, observations: Any, noise: Tensor | None) -> Tensor:
    """A user's own forward pass need not know about noise."""
    return qf(observations) if noise is None else qf(observations, noise)
