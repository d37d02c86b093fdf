"""The critics that DDPG, TD3 and SAC share."""

import abc
import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.off_policy.base import OffPolicyAlgorithm
from garage_lite.components import ContinuousQFunction
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Fraction, Positive
from garage_lite.core.tree import Tree
from garage_lite.functional import bootstrapped_targets, mean_squared_error
from garage_lite.replay_buffer import Transitions


@configurable
class ActorCritic(OffPolicyAlgorithm):
    """Regresses its Q-functions on targets from slowly following copies.

    Attributes:
        tau: How far the copies move towards the networks at each update.
    """

    lr: Schedule = 1e-3
    tau: Fraction = 0.005
    max_grad_norm: Positive | None = None

    #: The names of the arguments that hold the Q-functions.
    _critic_names: ClassVar[tuple[str, ...]]
    state_fields: ClassVar[tuple[str, ...]] = (
        "critics",
        "target_critics",
        "critic_optimizer",
        "policy_optimizer",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        name, b = type(self).__name__, self.backend
        for critic in self._critic_names:
            self._require(critic, ContinuousQFunction, "a continuous Q-function")
        self.critics = [getattr(self, critic) for critic in self._critic_names]
        if len(set(map(id, self.critics))) < len(self.critics):
            raise ConfigError(f"{name} needs two separate Q-functions, but got the same one twice.")
        if not self.env_spec.action_space.is_bounded():
            raise ConfigError(f"{name} needs bounded actions, not {self.env_spec.action_space}.")
        self.target_critics = [critic.clone(f"target_{critic.name}") for critic in self.critics]
        self.critic_optimizer = b.optimizer(*self.critics, max_grad_norm=self.max_grad_norm)
        self.policy_optimizer = b.optimizer(self.policy, max_grad_norm=self.max_grad_norm)
        self._take_steps = b.compile_loop(self._step, optimize=self.compile)

    @abc.abstractmethod
    def _step(self, inputs: tuple[Transitions, Tree], lr: Tensor) -> Metrics: ...

    def _online_networks(self) -> list[Any]:
        return [self.policy, *self.critics]

    def _least_value(self, critics: Sequence[Any], observations: Tree, actions: Tensor) -> Tensor:
        values = [critic(observations, actions)[:, 0] for critic in critics]
        return functools.reduce(self.backend.minimum, values)

    def _fit_critics(self, batch: Transitions, next_values: Tensor, lr: Tensor) -> Metrics:
        b = self.backend
        targets = bootstrapped_targets(
            b, rewards=batch.rewards, discounts=batch.discounts, next_values=next_values
        )

        def loss() -> tuple[Tensor, Metrics]:
            values = [critic(batch.observations, batch.actions)[:, 0] for critic in self.critics]
            total = sum(
                mean_squared_error(b, predictions=each, targets=targets, weights=batch.weights)
                for each in values
            )
            return total, {"AverageQ": b.mean(values[0]), "Errors": targets - values[0]}

        return _prefixed("Critic", self.critic_optimizer.minimize(loss, lr=lr))

    def _fit_policy(self, loss: Any, lr: Tensor) -> Metrics:
        return _prefixed("Policy", self.policy_optimizer.minimize(loss, lr=lr))

    def _follow_critics(self) -> None:
        for target, critic in zip(self.target_critics, self.critics, strict=True):
            self.backend.polyak(target, critic, self.tau)


def _prefixed(prefix: str, metrics: Metrics) -> Metrics:
    return {prefix * (name in ("Loss", "GradNorm")) + name: x for name, x in metrics.items()}
