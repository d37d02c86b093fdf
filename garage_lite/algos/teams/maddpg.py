"""DDPG for teams, with central critics."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar, cast

import numpy as np

from garage_lite import spaces
from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.ddpg import DDPG
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.teams.agent_batches import mean_by_transition, split_by_group
from garage_lite.algos.teams.base import (
    TEAM_INFOS,
    check_order_of_bases,
    check_same_groups,
    check_team_steps,
)
from garage_lite.components.masks import is_hidden
from garage_lite.components.policies import CategoricalMLPPolicy, DeterministicMLPPolicy
from garage_lite.components.q_functions import QFunction
from garage_lite.components.team_critics import TeamQFunction
from garage_lite.components.teams import GroupInputs, TeamPolicy
from garage_lite.core import ConfigError, StepBatch, Tensor, configurable
from garage_lite.core.action_masks import choice_spans
from garage_lite.core.settings import NonNegative, Positive
from garage_lite.core.teams import AGENT_REWARDS, PRESENT
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution, bootstrapped_targets
from garage_lite.replay_buffer import Transitions
from garage_lite.sampler import GaussianNoise

#: Each agent's noise holds two draws: one for the target policy's action, and one for the policy's.
_FOR_TARGET, _FOR_POLICY = 0, 1


@configurable
class MADDPG(DDPG):
    """DDPG for each agent of a team, with a critic that sees the whole team and all its actions.

    Lowe et al. 2017, arXiv:1706.02275. For agent i, with x the env's state or all observations,

        critic loss = mean((Q_i(x, a_1 ... a_N) - y)²)
                  y = r_i + discount * Q'_i(x', π'_1(o'_1) ... π'_N(o'_N))
        policy loss = -mean(Q_i(x, a_1 ... π_i(o_i) ... a_N)),  with the others' actions as replayed

    An agent with discrete actions samples them from its softmax, both to explore and in the losses,
    where the gradient is that of the Gumbel-softmax (Jang et al. 2017, arXiv:1611.01144).

    The agents that share weights form a group. `critic_loss`, `targets`, `value_loss` and
    `policy_loss` are called once for each group. They see its agents' transitions as those of
    single agents, whose observations include the others' actions. Each gradient step is on the sum
    of the groups' losses. The other hooks see the team's batch, with a column of `rewards` for each
    agent.

    Attributes:
        noise: "gaussian" and "ou" disturb the agents that have Box actions. An `Exploration` is
            called for each agent that it suits.
        gumbel_temperature: The temperature of the softmax that gives a discrete action its
            gradient.
        logit_penalty: The weight of the mean squared logit in a discrete policy's loss. It keeps
            the softmax from saturating, which would end both exploration and learning.
    """

    policy: TeamPolicy = field(kw_only=False)
    qf: TeamQFunction = field(kw_only=False)  # type: ignore[assignment]
    gumbel_temperature: Positive = 1.0
    logit_penalty: NonNegative = 1e-3

    trains_teams: ClassVar[bool] = True

    @classmethod
    def _check_class(cls) -> None:
        super()._check_class()
        check_order_of_bases(cls, MADDPG)

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        check_team_steps(steps)
        super().learn(steps, progress)

    def prepare(self, transitions: Transitions) -> Minibatch:
        batch = super().prepare(transitions)
        return batch._replace(
            rewards=np.float32(batch.env_infos[AGENT_REWARDS] * self.reward_scale)
        )

    def draw_noise(self, n_minibatches: int, size: int) -> Tree:
        """Gumbel noise for the logits of each agent that has discrete actions, by agent."""
        noise = {}
        for agent, space in self._action_space.spaces.items():
            if not isinstance(space, spaces.Box):
                # A binary action has a single logit, which needs the difference of two Gumbel
                # draws. That difference is logistic.
                is_binary = isinstance(space, spaces.MultiBinary)
                draw = self._rng.logistic if is_binary else self._rng.gumbel
                noise[agent] = np.float32(draw(size=(n_minibatches, size, 2, space.flat_dim)))
        return noise or None

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r_i + discount * Q'_i(x', π'_1(o'_1) ... π'_N(o'_N)), for the agents of one group."""
        following = batch.next_observations
        distribution = self.target_policy(following)
        actions = self._actions(distribution, self._space_of(following), batch.noise, _FOR_TARGET)
        values = self.min_q(self.target_critics, following, actions)
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=values
        )

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """-mean(Q_i(x, a_1 ... π_i(o_i) ... a_N)) for one group, as in Lowe et al. 2017.

        With discrete actions, logit_penalty * mean(logits²) is added. The steps at which an agent
        was absent contribute 0.
        """
        b, space = self.backend, self._space_of(batch.observations)
        distribution = self.policy(batch.observations)
        actions = self._actions(distribution, space, batch.noise, _FOR_POLICY)
        loss = -b.mean(self.critics[0](batch.observations, actions))
        if isinstance(space, spaces.Box):
            return loss
        logits = distribution.logits
        present = batch.observations.for_critic.present
        counted = b.where(is_hidden(b, logits), 0.0, logits) * present[:, None]
        entropy = b.sum(distribution.entropy() * present) / b.maximum(b.sum(present), 1.0)
        return Loss(loss + self.logit_penalty * b.mean(b.square(counted)), {"Entropy": entropy})

    def clipped_targets(self, batch: Minibatch) -> Tensor:
        """The clipped targets, with 0 where the agent was absent. Its critic gives 0 there too."""
        return super().clipped_targets(batch) * batch.observations.for_critic.present

    def _actions(self, distribution: Any, space: spaces.Space, noise: Tensor, draw: int) -> Tensor:
        """Differentiable actions. Discrete ones are one-hot samples with a softmax's gradient."""
        if isinstance(space, spaces.Box):
            return distribution.mode
        b = self.backend
        scores = distribution.logits + noise[:, draw]
        if isinstance(space, spaces.MultiBinary):
            soft = b.activations["sigmoid"](scores / self.gumbel_temperature)
            return b.to_float(scores > 0) + (soft - b.stop_gradient(soft))
        entries = []
        for low, high in choice_spans(space):
            soft = b.softmax(scores[:, low:high] / self.gumbel_temperature)
            hard = b.one_hot(b.argmax(scores[:, low:high]), high - low)
            entries.append(hard + (soft - b.stop_gradient(soft)))
        return b.concat(entries)

    # From the team's batch to those of its groups.

    def _whole_critic_loss(self, batch: Minibatch) -> Loss:
        with self.backend.no_grad():
            parts: dict[str, Distribution] = self.target_policy(batch.next_observations).parts
            noise = batch.noise if isinstance(batch.noise, dict) else {}
            space = self._action_space
            next_actions = {
                agent: self._actions(part, space[agent], noise.get(agent), _FOR_TARGET)
                for agent, part in parts.items()
            }
        return self._sum_over_groups(self.critic_loss, batch, next_actions)

    def _whole_policy_loss(self, batch: Minibatch) -> Loss:
        return self._sum_over_groups(self.policy_loss, batch)

    def _sum_over_groups(
        self, hook: Callable[[Minibatch], Loss | Tensor], batch: Minibatch, *next_actions: Tree
    ) -> Loss:
        """Sum a loss hook over the groups. Each metric is averaged over those that report it."""
        b = self.backend
        groups = split_by_group(batch, self.policy, self.qf, *next_actions)
        losses = [Loss.of(hook(own)) for own in groups]
        reported: dict[str, list[Tensor]] = {}
        for loss in losses:
            for name, value in loss.metrics.items():
                reported.setdefault(name, []).append(b.mean(b.to_float(b.tensor(value))))
        metrics = {name: sum(values) / len(values) for name, values in reported.items()}
        errors = [loss.td_errors for loss in losses if loss.td_errors is not None]
        td_errors = None
        if batch.weights is not None and len(errors) == len(losses):
            td_errors = mean_by_transition(b, errors, batch.observations[PRESENT])
        return Loss(sum(loss.value for loss in losses), metrics, td_errors)

    def _space_of(self, observations: GroupInputs) -> spaces.Space:
        return self._action_space.spaces[self.policy.groups[observations.group].agents[0]]

    @property
    def _action_space(self) -> spaces.Dict:
        return cast(spaces.Dict, self.env_spec.action_space)

    @property
    def _own_info_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*TEAM_INFOS, *super()._own_info_keys]))

    def _info_option(self) -> dict[str, Any]:
        return {"info_keys": self._own_info_keys}

    def _q_functions(self, critics: Sequence[TeamQFunction]) -> list[QFunction]:
        return [network for critic in critics for network in critic.networks]

    # Checks.

    def check_settings(self) -> None:
        name = type(self).__name__
        if self.her is not None or self.dataset is not None:
            raise ConfigError(
                f"{name} needs each agent's own reward, which neither her nor a dataset gives. "
                "Leave those out."
            )
        if self.n_steps != 1:
            raise ConfigError(
                f"{name} needs n_steps=1: its agents leave at different steps, and the replay "
                "buffer sums only the team's reward."
            )
        super().check_settings()
        are_boxes = [isinstance(each, spaces.Box) for each in self._action_space.spaces.values()]
        is_for_boxes = isinstance(self.noise, GaussianNoise) or self.noise == "ou"
        if not any(are_boxes) and (is_for_boxes or self._differs_from_default("noise_std")):
            raise ConfigError(
                "This noise and noise_std are for Box actions, which no agent of this team has. "
                "Discrete agents sample from their softmax: to explore more, raise logit_penalty, "
                "or pass noise=EpsilonGreedy(0.1)."
            )
        for setting in ("gumbel_temperature", "logit_penalty"):
            if all(are_boxes) and getattr(self, setting) != getattr(MADDPG, setting):
                raise ConfigError(
                    f"{setting} is for discrete actions, which no agent of this team has. Leave "
                    "it out."
                )

    def _check_kinds_of_networks(self) -> None:
        name = type(self).__name__
        self._require("policy", TeamPolicy, "a TeamPolicy")
        self._require("qf", TeamQFunction, "a TeamQFunction")
        check_same_groups(name, self.policy, [self.qf])
        for agent, policy in self.policy.members.items():
            is_box = isinstance(policy.action_space, spaces.Box)
            if not isinstance(policy, DeterministicMLPPolicy if is_box else CategoricalMLPPolicy):
                raise ConfigError(
                    f"In {name}, {agent} needs a {'deterministic' if is_box else 'categorical'} "
                    f"policy, not a {type(policy).__name__}."
                )
        for network in self.qf.networks:
            self.check_critic(network)
