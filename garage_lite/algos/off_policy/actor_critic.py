"""The critics and the gradient step that DDPG, TD3 and SAC share."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Unpack

from garage_lite import spaces
from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy import critic_dropout
from garage_lite.algos.off_policy.base import OffPolicyAlgorithm
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.optimizers import OptimizerOptions, WithOptimizers
from garage_lite.components import Component, ContinuousQFunction, DiscreteQFunction
from garage_lite.components.q_functions import QFunction
from garage_lite.core import ConfigError, Optimizer, Tensor, configurable, tree
from garage_lite.core.protocols import NativeModule
from garage_lite.core.schedules import Schedule
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import EnsembleSize, Fraction, Positive, Real
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer import Transitions

Critic = ContinuousQFunction | DiscreteQFunction


@configurable
class ActorCritic(OffPolicyAlgorithm, WithOptimizers):
    """Trains Q-functions (the critics) on `critic_loss`, and the policy on `policy_loss`.

    Layers that the policy shares with a critic are trained only by the critics' loss. Otherwise the
    policy could raise its value by changing the critic.

    Attributes:
        policy_lr: The policy's learning rate. By default `lr`.
        value_lr: The critics' learning rate. By default `lr`.
        tau: The share of the way that target networks move towards their networks at each step.
        n_critics: By default the number of Q-functions that were passed. Any further ones are
            copies of the first, with new weights.
        min_target: If set, the critics' targets are clipped from below to this. Likewise
            `max_target`.
        value_dropout: The share of the hidden units that each critic and target network drops in
            `critic_step` and `policy_step`.
        critics: The Q-functions.
        target_critics: The target networks: copies of the critics that follow them slowly.
    """

    lr: Schedule = 1e-3
    policy_lr: Schedule | None = None
    value_lr: Schedule | None = None
    tau: Fraction = 0.005
    max_grad_norm: Positive | None = None
    n_critics: EnsembleSize | None = None
    min_target: Real | None = None
    max_target: Real | None = None
    value_dropout: Fraction = 0.0

    #: Whether the algorithm takes `Discrete` actions as well as `Box` actions.
    takes_discrete_actions: ClassVar[bool] = False
    #: The arguments that hold the Q-functions.
    _critic_names: ClassVar[tuple[str, ...]] = ("qf1", "qf2")
    state_fields: ClassVar[tuple[str, ...]] = (
        "critics",
        "target_critics",
        "critic_optimizer",
        "policy_optimizer",
    )
    network_names: ClassVar[tuple[str, ...]] = ("policy", "qf1", "qf2")
    fixed_settings: ClassVar[tuple[str, ...]] = ("n_critics",)
    optimizer_names: ClassVar[tuple[str, ...]] = ("critic_optimizer", "policy_optimizer")

    def check_settings(self) -> None:
        super().check_settings()
        name = type(self).__name__
        critics = self._given_critics()
        self._check_kinds_of_networks()
        if self.value_dropout:
            critic_dropout.check(self._q_functions(critics), self.value_dropout)
        if len(set(map(id, critics))) < len(critics):
            raise ConfigError(f"{name} needs two separate Q-functions, but got the same one twice.")
        self.n_critics = self.n_critics or len(critics)
        if self.n_critics < len(critics):
            raise ConfigError(
                f"n_critics is {self.n_critics}, but {name} was given {len(critics)} Q-functions. "
                "For one critic, pass None as qf2."
            )
        low, high = self._target_range()
        if low > high:
            raise ConfigError(f"min_target ({low}) must not exceed max_target ({high}).")
        space = self.env_spec.action_space
        if isinstance(space, spaces.Box) and not space.is_bounded():
            raise ConfigError(f"{name} needs bounded actions, not {space}.")

    def _check_kinds_of_networks(self) -> None:
        name = type(self).__name__
        kind: type[Critic] = ContinuousQFunction
        expected = "a continuous Q-function"
        if self._has_discrete_actions:
            if not self.takes_discrete_actions:
                space = self.env_spec.action_space
                raise ConfigError(f"{name} needs Box actions, not {space}. Use SAC or DQN.")
            kind, expected = DiscreteQFunction, "a discrete Q-function"
        self._require(self._critic_names[0], kind, expected)
        for critic in self._given_critics():
            if not isinstance(critic, kind):
                raise ConfigError(
                    f"{name}'s qf2 must be {expected}, not a {type(critic).__name__}."
                )
            self.check_critic(critic)

    def check_critic(self, critic: Critic) -> None:
        """Raise `ConfigError` if this algorithm's losses cannot train the critic."""
        name = type(self).__name__
        if critic._n_outputs_per_action > 1:
            raise ConfigError(
                f"{name} learns one value for an action, but a critic has n_quantiles or n_atoms. "
                "Leave that out, or use TQC for Box actions and QRDQN or Rainbow for Discrete."
            )
        if isinstance(critic, DiscreteQFunction) and critic.noisy:
            raise ConfigError(
                f"{name} cannot train a noisy critic. Leave that out, or use Rainbow."
            )

    def build_parts(self) -> None:
        super().build_parts()
        given = self._given_critics()
        # When a network is assigned, the critics that `n_critics` added earlier are kept.
        further = vars(self).get("critics", [])[len(given) :]
        n_missing = (self.n_critics or 0) - len(given) - len(further)
        self.critics: list[Critic] = [
            *given,
            *further,
            *(self._new_critic(given) for _ in range(n_missing)),
        ]
        self.target_critics = self.make_target_critics()
        self.critic_optimizer = self.make_optimizer(*self.critics, rate="value_lr")
        self.policy_optimizer = self.make_optimizer(
            self.policy, rate="policy_lr", exclude=self.critics
        )

    def make_target_critics(self) -> list[Component]:
        """A target network for each critic."""
        return [critic.clone(f"target_{critic.name}") for critic in self.critics]

    def make_optimizer(
        self, *modules: NativeModule, **options: Unpack[OptimizerOptions]
    ) -> Optimizer:
        options.setdefault("max_grad_norm", self.max_grad_norm)
        return super().make_optimizer(*modules, **options)

    def trained_networks(self) -> list[Component]:
        return [self.policy, *self.critics]

    def prepare(self, transitions: Transitions) -> Minibatch:
        batch = super().prepare(transitions)
        if not self.value_dropout:
            return batch
        rows = tuple(batch.rewards.shape)
        critics = self._q_functions(self.critics)
        with_targets = self._q_functions(self._critics_and_targets())
        return batch.with_extras(
            critic_masks=critic_dropout.draw(self._rng, with_targets, rows, self.value_dropout),
            policy_masks=critic_dropout.draw(self._rng, critics, rows, self.value_dropout),
        )

    def gradient_step(self, batch: Minibatch) -> Loss:
        """`critic_step`, then `policy_step`, then `update_targets`. It is compiled."""
        critics = self.critic_step(batch)
        policy = self.policy_step(batch)
        self.update_targets()
        return Loss(critics.value, {**critics.metrics, **policy.metrics}, critics.td_errors)

    def critic_step(self, batch: Minibatch) -> Loss:
        """One gradient step of all critics on `critic_loss`."""
        lr = self.learning_rate("value_lr")
        with self._with_dropout(self._critics_and_targets(), batch, "critic_masks"):
            result = self.minimize(
                self.critic_optimizer, lambda: self._whole_critic_loss(batch), lr, "Critic"
            )
        if self.value_dropout:
            critic_dropout.check_acted(self._q_functions(self.critics))
        return result

    def policy_step(self, batch: Minibatch) -> Loss:
        """One gradient step of the policy on `policy_loss`."""
        lr = self.learning_rate("policy_lr")
        with self._with_dropout(self.critics, batch, "policy_masks"):
            return self.minimize(
                self.policy_optimizer, lambda: self._whole_policy_loss(batch), lr, "Policy"
            )

    def update_targets(self) -> None:
        """Polyak averaging of the weights: θ' ← (1 - tau) θ' + tau θ."""
        for target, critic in zip(self.target_critics, self.critics, strict=True):
            self.backend.polyak(target, critic, self.tau)

    def critic_loss(self, batch: Minibatch) -> Loss:
        """Σ_i value_loss(Q_i(s, a), y), with y from `targets`. Q_1's errors set the priorities."""
        with self.backend.no_grad():
            targets = self.clipped_targets(batch)
        values = [
            self.q_of_actions(each, batch.observations, batch.actions) for each in self.critics
        ]
        return self.sum_of_value_losses(values, targets, batch)

    def targets(self, batch: Minibatch) -> Tensor:
        """The values y that the critics learn to predict. It runs without gradients."""
        raise NotImplementedError

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """One critic's loss, from its values Q(s, a) and the targets y."""
        raise NotImplementedError

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """The policy's loss on a minibatch."""
        raise NotImplementedError

    def clipped_targets(self, batch: Minibatch) -> Tensor:
        """The `targets`, clipped to the range from `min_target` to `max_target`."""
        targets = self.targets(batch)
        limits = self._target_range()
        return targets if all(map(math.isinf, limits)) else self.backend.clip(targets, *limits)

    def sum_of_value_losses(
        self, values: Sequence[Tensor], targets: Tensor, batch: Minibatch
    ) -> Loss:
        """Sum `value_loss` over the critics' values. The first one's errors set the priorities."""
        losses = [Loss.of(self.value_loss(each, targets, batch)) for each in values]
        return functools.reduce(Loss.plus, losses).with_defaults(
            {"AverageQ": self.backend.mean(values[0])}, td_errors=targets - values[0]
        )

    def q_of_actions(self, critic: Component, observations: Tree, actions: Tensor) -> Tensor:
        """One critic's Q(s, a), of shape (n,).

        With `Discrete` actions, `actions=None` gives the value of every action: (n, n_actions).
        """
        if not self._has_discrete_actions:
            return critic(observations, actions)[:, 0]
        values = critic(observations)
        if actions is None:
            return values
        return self.backend.pick(values, actions - int(self.env_spec.action_space.start))

    def min_q(self, critics: Sequence[Component], observations: Tree, actions: Tensor) -> Tensor:
        """min_i Q_i(s, a) over these critics, of shape (n,)."""
        values = [self.q_of_actions(critic, observations, actions) for critic in critics]
        return functools.reduce(self.backend.minimum, values)

    # MADDPG overrides the next three methods. It calls each loss hook once for each group of
    # agents, and each of its critics holds several Q-functions.

    def _whole_critic_loss(self, batch: Minibatch) -> Loss:
        return self.critic_loss(batch)

    def _whole_policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        return self.policy_loss(batch)

    def _q_functions(self, critics: Sequence[Any]) -> Sequence[QFunction]:
        return critics

    @property
    def _has_discrete_actions(self) -> bool:
        return isinstance(self.env_spec.action_space, spaces.Discrete)

    def _mean_of_critics(
        self, critics: Sequence[Component], observations: Tree, actions: Tensor
    ) -> Tensor:
        values = [self.q_of_actions(critic, observations, actions) for critic in critics]
        return sum(values) / len(values)

    def _with_dropout(
        self, critics: Sequence[Component], batch: Minibatch, masks: str
    ) -> contextlib.AbstractContextManager[None]:
        if not self.value_dropout:
            return contextlib.nullcontext()
        return critic_dropout.applied(
            self._q_functions(critics), batch.extras[masks], self.value_dropout
        )

    def _target_range(self) -> tuple[float, float]:
        low = -math.inf if self.min_target is None else self.min_target
        high = math.inf if self.max_target is None else self.max_target
        return low, high

    def _critics_and_targets(self) -> list[Component]:
        return [*self.critics, *self.target_critics]

    def _given_critics(self) -> list[Critic]:
        """The Q-functions that were passed as arguments."""
        return tree.leaves([getattr(self, name) for name in self._critic_names])

    def _new_critic(self, given: list[Critic]) -> Critic:
        """A copy of the first critic, with newly initialised weights."""
        own = set(map(id, given[0].named_variables().values()))
        for other in (self.policy, *given[1:]):
            if not own.isdisjoint(map(id, other.named_variables().values())):
                raise ConfigError(
                    "A copy of the first critic would not share its layers. Build all the critics "
                    "yourself, and pass those after the first as a list in qf2."
                )
        critic = given[0].clone()
        critic.reinitialize(seed=draw_seed(self._rng))
        return critic
