"""PPO for teams: with independent critics, or with central ones."""

from dataclasses import field
from typing import Any, ClassVar, cast

import numpy as np

from garage_lite.algos.algorithm import Runner
from garage_lite.algos.on_policy.base import check_policy_and_baseline
from garage_lite.algos.on_policy.ppo import PPO
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.sequences import Layout
from garage_lite.algos.teams.agent_steps import (
    AgentSamples,
    AgentSteps,
    rows_to_learn_from,
    split_by_group,
)
from garage_lite.algos.teams.base import (
    check_order_of_bases,
    check_same_groups,
    check_team_steps,
    with_team_infos,
)
from garage_lite.components.teams import TeamBaseline, TeamPolicy
from garage_lite.core import ConfigError, Optimizer, StepBatch, Tensor, configurable, tree
from garage_lite.functional import Distribution, RewardScaler


@configurable
class IPPO(PPO):
    """PPO for each agent of a team, with a critic that sees what the agent sees.

    Independent PPO (de Witt et al. 2020, arXiv:2011.09533). Agent i has its own observation o_i,
    and advantages A_i from its own rewards. With r and ε as in `PPO`,

        loss = -mean(min(r A_i, clip(r, 1 - ε, 1 + ε) A_i))
               - entropy_weight * mean(entropy) + value_weight * mean((V(o_i) - return_i)²)

    The agents that share weights form a group. `prepare`, `update` and PPO's other hooks are called
    once for each group, and see its agents' steps as those of single agents. `minibatch_size`
    counts such steps. The attribute `optimizer` is a tuple, with an `Optimizer` for each group.
    """

    policy: TeamPolicy = field(kw_only=False)
    baseline: TeamBaseline = field(kw_only=False)  # type: ignore[assignment]

    #: Whether its critics see the whole team.
    has_central_critics: ClassVar[bool] = False
    trains_teams: ClassVar[bool] = True
    state_fields: ClassVar[tuple[str, ...]] = ("_reward_scalers",)

    @classmethod
    def _check_class(cls) -> None:
        super()._check_class()
        check_order_of_bases(cls, IPPO)

    def _check_policy_and_baseline(self) -> None:
        name = type(self).__name__
        self._require("policy", TeamPolicy, "a TeamPolicy")
        self._require("baseline", TeamBaseline, "a TeamBaseline")
        check_same_groups(name, self.policy, [self.baseline])
        for policy, baseline in zip(self.policy.networks, self.baseline.networks, strict=True):
            check_policy_and_baseline(name, policy, baseline)
        if any(g.view.whole_team != self.has_central_critics for g in self.baseline.groups):
            raise ConfigError(
                f"Build each of {name}'s value networks from agent_spec(env_spec, agent, "
                f"sees_whole_team={self.has_central_critics}). IPPO's see their own agent's "
                "observation, and MAPPO's the whole team."
            )

    def _build_optimizers(self) -> None:
        by_group = zip(*(team.networks for team in self._listed_own_networks()), strict=True)
        self.optimizer: tuple[Optimizer, ...] | Any = tuple(  # type: ignore[assignment]
            self.make_optimizer(*networks) for networks in by_group
        )
        if len(vars(self).get("_reward_scalers", ())) != len(self.optimizer):
            self._reward_scalers = [RewardScaler() for _ in self.optimizer]

    def _assign_setting(self, name: str, value: object) -> None:
        given = [each for each in tree.leaves(value) if isinstance(each, Optimizer)]
        if name != "optimizer" or not given:
            super()._assign_setting(name, value)
        elif isinstance(value, tuple | list) and len(given) == len(self.optimizer):
            vars(self)[name] = tuple(given)
            self._remember_assignment(name)
        else:
            raise ConfigError(
                "A team has an optimizer for each group of agents. Assign a kind, such as 'sgd', "
                f"or a tuple of {len(self.optimizer)} optimizers."
            )

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        """Update each group from the team's new steps, leaving out those of absent agents."""
        self.run_progress = progress
        check_team_steps(steps)
        for own in split_by_group(steps, self.policy, self.baseline):
            if own.present.all():
                self.update(self.prepare(own))
            elif own.present.any():
                samples = self.prepare(own)
                self.update(tree.index(samples, rows_to_learn_from(own.present, self._rng)))
        self._update_obs_statistics(steps)

    def training_rewards(self, steps: AgentSteps) -> np.ndarray:  # type: ignore[override]
        return self._rewards_scaled_by(self._reward_scalers[steps.group], steps, steps.present)

    def prepare(self, steps: AgentSteps) -> Samples:  # type: ignore[override]
        """Estimate the advantages of one group's steps."""
        layout = Layout(steps, None)
        samples: Samples = AgentSamples.of(steps)
        log_probs, values = self.assess(samples)
        samples = samples._replace(log_probs=log_probs)
        baseline = self.baseline.networks[steps.group]
        next_values = baseline.infer("value", layout.to_rows(steps.next_baseline_inputs))
        return self.with_estimates(
            samples,
            steps,
            rewards=self._rewards_with_entropy(steps, samples, layout),
            values=layout.from_rows(cast(np.ndarray, values)) * steps.present,
            next_values=layout.from_rows(next_values),
        )

    def distribution_and_values(self, batch: Samples) -> tuple[Distribution, Tensor | None]:
        return self.policy(batch.policy_inputs), self.baseline.value(batch.baseline_inputs)

    @property
    def trains_baseline(self) -> bool:
        return True

    def _parts_trained_on(self, batch: Any) -> tuple[Optimizer, object, object]:
        group = batch.group
        return self.optimizer[group], self.policy.networks[group], self.baseline.networks[group]

    def _obtain_steps(self, runner: Runner, *batch_size: int) -> StepBatch:
        return runner.obtain_steps(*batch_size, infos=with_team_infos(self.info_keys))


@configurable
class MAPPO(IPPO):
    """PPO for each agent of a team, with a critic that sees the whole team.

    Multi-agent PPO (Yu et al. 2022, arXiv:2103.01955). The loss is `IPPO`'s, with V(o_i, x) in
    place of V(o_i), where x is the env's `state()`, or else all agents' observations. Only training
    needs x: each agent still acts on its own observation.
    """

    has_central_critics: ClassVar[bool] = True
