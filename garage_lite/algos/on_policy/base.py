"""The loop and the advantages that on-policy algorithms share."""

import abc
from dataclasses import field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from garage_lite.algos.algorithm import Algorithm, Runner
from garage_lite.algos.on_policy.paths import Paths
from garage_lite.components import ValueNetwork
from garage_lite.components.component import in_chunks
from garage_lite.components.policies import DeterministicMLPPolicy, DiscreteQFArgmaxPolicy
from garage_lite.core import ConfigError, StepBatch, Tensor, configurable, tree
from garage_lite.core.foreign_state import as_stateful
from garage_lite.core.settings import Fraction
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution, RewardScaler, generalized_advantages, standardize


class Samples(NamedTuple):
    """A batch made ready for the update, one row for each step."""

    observations: Tree
    actions: Tree
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


@configurable
class OnPolicyAlgorithm(Algorithm):
    """Each epoch it collects `batch_size` steps, estimates their advantages and updates.

    Attributes:
        baseline: A value network, which the update trains, or any object with `fit(paths)` and
            `predict(path)`, which is fitted after it.
        center_adv: Standardise the advantages, in each minibatch.
        positive_adv: Then shift them so that the least is 0.
        normalize_rewards: Divide rewards by the running spread of the discounted return.
    """

    baseline: Any = field(kw_only=False)
    discount: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    center_adv: bool = True
    positive_adv: bool = False
    normalize_rewards: bool = False

    state_fields: ClassVar[tuple[str, ...]] = ("_baseline", "_reward_scaler")

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        if isinstance(self.policy, DeterministicMLPPolicy | DiscreteQFArgmaxPolicy):
            raise ConfigError(f"{name} needs a stochastic policy: a Gaussian or categorical one.")
        if not (hasattr(self.baseline, "fit") and hasattr(self.baseline, "predict")):
            kind = type(self.baseline).__name__
            raise ConfigError(f"{name}'s baseline needs fit and predict, which a {kind} lacks.")
        self._baseline = as_stateful(self.baseline)
        self._trains_baseline = isinstance(self.baseline, ValueNetwork)
        self._networks = [self.policy, self.baseline] if self._trains_baseline else [self.policy]
        self._reward_scaler = RewardScaler(discount=self.discount)
        self._compiled_assess = self.backend.compile(self._assess, optimize=False)

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            progress = runner.progress
            self.learn(runner.obtain_steps(), progress)
            self._record_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        observations, actions = tree.merge_leading((steps.observations, steps.actions))
        log_probs, values = in_chunks(self.backend, self._compiled_assess, observations, actions)
        paths = None if self._trains_baseline else Paths(steps)
        if paths is None:
            values = values.reshape(steps.rewards.shape)
            next_values = self._next_values(steps, values)
        else:
            values, next_values = paths.predict(self.baseline)
        advantages = generalized_advantages(
            rewards=self._scaled_rewards(steps),
            values=values,
            next_values=next_values,
            discounts=self.discount * ~steps.terminals,
            ends=steps.ends,
            gae_lambda=self.gae_lambda,
        )
        returns = advantages + values
        self._improve(
            Samples(observations, actions, log_probs, advantages.ravel(), returns.ravel()), progress
        )
        if paths is not None:
            self.baseline.fit(paths.with_returns(returns))
        # Only now, so that the update saw the very policy that collected the steps.
        self._update_obs_statistics(observations, *self._networks)
        if returns.var() > 0:
            self._note({"ExplainedVariance": 1 - advantages.var() / returns.var()})

    @abc.abstractmethod
    def _improve(self, samples: Samples, progress: float) -> None:
        """Update the policy, and the baseline if it is a value network."""

    def _forward(self, observations: Tree) -> tuple[Distribution, Tensor | None]:
        """The policy's distribution, and the values if the baseline is a network."""
        if not self._trains_baseline:
            return self.policy(observations), None
        values, distribution = self.baseline.value_with_policy(self.policy, observations)
        return distribution, values

    def _shape_advantages(self, advantages: Tensor) -> Tensor:
        b = self.backend
        if self.center_adv and advantages.shape[0] != 1:
            advantages = standardize(b, advantages)
        return advantages + b.max(-advantages) if self.positive_adv else advantages

    def _assess(self, observations: Tree, actions: Tree) -> tuple[Tensor, Tensor | None]:
        with self.backend.no_grad():
            distribution, values = self._forward(observations)
            return distribution.log_prob(actions), values

    def _next_values(self, steps: StepBatch, values: np.ndarray) -> np.ndarray:
        beyond = tree.concatenate([steps.last_observations, steps.final_observations])
        last, final = np.split(self.baseline.predict({"observations": beyond}), [steps.n_envs])
        return steps.successors(values, last, final)

    def _scaled_rewards(self, steps: StepBatch) -> np.ndarray:
        if not self.normalize_rewards:
            return steps.rewards
        self._reward_scaler.update(steps.rewards, steps.ends)
        return self._reward_scaler.scale(steps.rewards)
