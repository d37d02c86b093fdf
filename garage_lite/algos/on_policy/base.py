"""The loop and the advantages that on-policy algorithms share."""

import math
from dataclasses import field
from types import EllipsisType
from typing import ClassVar, cast

import numpy as np

from garage_lite.algos.algorithm import Algorithm, Runner, update_obs_statistics
from garage_lite.algos.on_policy.paths import Paths
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.sequences import Layout, MemoryTracker, memory_size
from garage_lite.components import Component, ValueNetwork
from garage_lite.components.component import in_chunks
from garage_lite.components.policies import DeterministicMLPPolicy, DiscreteQFArgmaxPolicy
from garage_lite.components.recurrence import WithMemory
from garage_lite.core import ConfigError, StepBatch, Tensor, configurable, tree
from garage_lite.core.attributes import package_of
from garage_lite.core.backend import backend_holding
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.settings import Fraction, NonNegative, Positive, Span
from garage_lite.core.whole_state import as_stateful
from garage_lite.functional import (
    Distribution,
    RewardScaler,
    generalized_advantages,
    standardize,
)
from garage_lite.functional.shapes import check_same_shape

_HOOKS_THAT_SEE_ARRAYS = (
    *("learn", "training_rewards", "prepare", "with_estimates"),
    *("update", "assess", "minibatches"),
)


@configurable
class OnPolicyAlgorithm(Algorithm):
    """Each epoch it collects `batch_size` steps, estimates their advantages and updates.

    The advantages come from generalised advantage estimation (GAE; Schulman et al. 2016,
    arXiv:1506.02438). The sum runs to the end of the episode or of the batch:

           δ_t = r_t + discount * V(s_(t+1)) - V(s_t),  where V is 0 after a terminal step
           A_t = Σ_k (discount * gae_lambda)^k δ_(t+k)
        return = A_t + V(s_t)

    Attributes:
        baseline: A value network, which the update trains, or any object with `fit(paths)` and
            `predict(path)`, which is fitted to each batch.
        center_adv: Standardise the advantages, in each minibatch.
        positive_adv: Then shift the advantages, so that the smallest is 0.
        normalize_rewards: Divide rewards by a running standard deviation of the discounted return.
        reward_scale: Then multiply the rewards by this.
        entropy_reward_weight: Then add this times the policy's entropy at each step, as in
            maximum-entropy RL. The baseline learns to predict it too.
        sequence_length: With a recurrent network, the number of steps that gradients flow back
            through.
    """

    baseline: ValueNetwork | FittedBaseline = field(kw_only=False)
    discount: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    center_adv: bool = True
    positive_adv: bool = False
    normalize_rewards: bool = False
    reward_scale: Positive = 1.0
    entropy_reward_weight: NonNegative = 0.0
    sequence_length: Span = 16

    state_fields: ClassVar[tuple[str, ...]] = ("_baseline", "_reward_scaler", "_trackers")
    network_names: ClassVar[tuple[str, ...]] = ("policy", "baseline")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._reward_scaler = RewardScaler()

    def check_settings(self) -> None:
        super().check_settings()
        self._check_policy_and_baseline()

    def build_parts(self) -> None:
        super().build_parts()
        self._baseline = as_stateful(self.baseline)
        self._trackers = [MemoryTracker(network) for network in (self.policy, self.baseline)]

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            progress = runner.progress
            self.learn(self._obtain_steps(runner), progress)
            self.log_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        """Update from steps that the present policy has just collected.

        `progress` is the share of the run that is done, from 0 to 1. Schedules follow it.
        """
        self.run_progress = progress
        self.update(self.prepare(steps))
        # This comes last, because new statistics change the policy, and the update must start from
        # the policy that collected the steps.
        self._update_obs_statistics(steps)

    # The hooks.

    def training_rewards(self, steps: StepBatch) -> np.ndarray:
        """The rewards to learn from, of shape (time, env). The log keeps the env's own."""
        return self._rewards_scaled_by(self._reward_scaler, steps)

    def entropy_rewards(self, distribution: Distribution, batch: Samples) -> Tensor:
        """The entropy at each step, which `entropy_reward_weight` multiplies. It is compiled.

        The batch has no advantages or returns yet.
        """
        return distribution.entropy()

    def prepare(self, steps: StepBatch) -> Samples:
        """Estimate the advantages and returns, and fit a baseline that is not a value network.

        It is not compiled, and sees NumPy arrays.
        """
        layout = Layout(steps, self.sequence_length if self.trains_on_sequences else None)
        # Each is a pair: the policy's memories and the baseline's, or None without recurrence.
        before, after = zip(*(t.follow(steps, layout) for t in self._trackers), strict=True)
        observations, actions = layout.to_rows((steps.observations, steps.actions))
        starts = layout.to_rows(steps.timesteps == 0) if self.trains_on_sequences else None
        samples = Samples(observations, actions, None, None, None, starts, before)
        log_probs, values = self.assess(samples)
        samples = samples._replace(log_probs=log_probs)
        paths = None if self.trains_baseline else Paths(steps)
        if paths is None:
            values = layout.from_rows(cast(np.ndarray, values))  # It has a value network.
            next_values = self._next_values(steps, values, after[1])
        else:
            values, next_values = paths.predict(self.baseline)
        rewards = self._rewards_with_entropy(steps, samples, layout)
        samples = self.with_estimates(
            samples, steps, rewards=rewards, values=values, next_values=next_values
        )
        if paths is not None:
            self.baseline.fit(paths.with_returns(layout.from_rows(samples.returns)))
        return samples

    def with_estimates(
        self,
        samples: Samples,
        steps: StepBatch,
        *,
        rewards: np.ndarray,
        values: np.ndarray,
        next_values: np.ndarray,
    ) -> Samples:
        """Fill in the advantages and the returns, by GAE. The arrays have the shape (time, env).

        Args:
            rewards: The `training_rewards`, plus the entropy reward if there is one.
            next_values: The value of the observation that each step led to, even a terminal one.
        """
        advantages = generalized_advantages(
            rewards=rewards,
            values=values,
            next_values=next_values,
            discounts=self.discount * ~steps.terminals,
            ends=steps.ends,
            gae_lambda=self.gae_lambda,
        )
        returns = advantages + values
        if (variance := returns.var()) > 0:
            self.record_metrics({"ExplainedVariance": 1 - advantages.var() / variance})
        return samples._replace(**samples.as_rows({"advantages": advantages, "returns": returns}))

    def update(self, samples: Samples) -> None:
        """Improve the policy, and the baseline if it is a value network."""
        raise NotImplementedError(f"{type(self).__name__} needs the method update(samples).")

    # Tools for hooks.

    @property
    def trains_baseline(self) -> bool:
        """Whether the update trains the baseline. If not, the baseline's own `fit` is called."""
        return isinstance(self.baseline, ValueNetwork)

    @property
    def trains_on_sequences(self) -> bool:
        """Whether a row of `Samples` is a sequence of steps, as a recurrent network needs."""
        return bool(memory_size(self.policy) or memory_size(self.baseline))

    def trained_networks(self) -> list[Component]:
        """The networks that the optimizers train. Override it to add one of your own."""
        return [self.policy, self._trained_baseline] if self.trains_baseline else [self.policy]

    def distribution_and_values(self, batch: Samples) -> tuple[Distribution, Tensor | None]:
        """The policy's distribution and the baseline's values. A shared trunk runs only once.

        The values are None unless the baseline is a value network.
        """
        if not self.trains_baseline:
            return self.policy(batch.policy_inputs), None
        baseline = self._trained_baseline
        if baseline.trunk is self.policy:
            values, distribution = baseline.value_with_policy(baseline.trunk, batch.policy_inputs)
            return distribution, values
        values = baseline.value(batch.baseline_inputs)
        return self.policy(batch.policy_inputs), values

    def assess(self, samples: Samples) -> tuple[np.ndarray, Tensor | None]:
        """The actions' log-probabilities and the values, as arrays, under the current weights.

        The values are None unless the baseline is a value network.
        """
        needed = samples._for_forward_pass()
        return in_chunks(self.backend, self._compiled_for_any_rows(self._assess), needed)

    def with_shaped_advantages(self, batch: Samples) -> Samples:
        """The minibatch with `center_adv` and `positive_adv` applied to its advantages."""
        b, advantages = self.backend, batch.advantages
        # Standardising a single advantage would always give 0.
        if self.center_adv and tuple(advantages.shape) not in ((1,), (1, 1)):
            advantages = standardize(b, advantages)
        if self.positive_adv:
            advantages = advantages + b.max(-advantages)
        return batch._replace(advantages=advantages)

    def minibatches(self, samples: Samples, minibatch_size: int, n_passes: int = 1) -> np.ndarray:
        """Like `minibatch_rows`, but `minibatch_size` counts steps, even if rows are sequences."""
        steps_per_row = math.prod(samples.returns.shape[1:])
        return self.minibatch_rows(len(samples.returns), minibatch_size / steps_per_row, n_passes)

    @property
    def learns_from_tensors(self) -> bool:
        """Whether batches from envs on the policy's device may stay there, as torch tensors.

        By default they do, unless a subclass overrides a hook that expects NumPy arrays. If your
        hooks also work on tensors, set this to True.
        """
        hooks = [getattr(self, name) for name in _HOOKS_THAT_SEE_ARRAYS]
        return self.trains_baseline and all(package_of(hook) == "garage_lite" for hook in hooks)

    @property
    def _trained_baseline(self) -> ValueNetwork:
        """The baseline, for code that runs only if `trains_baseline` is true."""
        return cast(ValueNetwork, self.baseline)

    def _check_policy_and_baseline(self) -> None:
        check_policy_and_baseline(type(self).__name__, self.policy, self.baseline)

    def _rewards_scaled_by(
        self, scaler: RewardScaler, steps: StepBatch, counted: np.ndarray | EllipsisType = ...
    ) -> np.ndarray:
        """The rewards after `normalize_rewards` and `reward_scale`.

        `counted` flags the steps that enter the scaler's statistics. By default all do.
        """
        rewards = steps.rewards
        if self.normalize_rewards:
            scaler.discount = self.discount
            scaler.restart(steps.timesteps[0] == 0)
            scaler.update(rewards, steps.ends, counted)
            rewards = scaler.scale(rewards)
        return rewards * self.reward_scale

    def _rewards_with_entropy(
        self, steps: StepBatch, samples: Samples, layout: Layout
    ) -> np.ndarray:
        rewards = self.training_rewards(steps)
        if not self.entropy_reward_weight:
            return rewards
        measure = self._compiled_for_any_rows(self._entropy_rewards)
        entropies = in_chunks(self.backend, measure, samples)
        bonuses = self.entropy_reward_weight * layout.from_rows(entropies)
        self.record_metrics({"EntropyReward": bonuses.mean()})
        return rewards + bonuses

    def _update_obs_statistics(self, steps: StepBatch) -> None:
        update_obs_statistics(tree.merge_leading(steps.observations), *self.trained_networks())

    def _obtain_steps(self, runner: Runner, *batch_size: int) -> StepBatch:
        # A released subclass of the runner may not take the keyword.
        if package_of(runner.obtain_steps) == "garage_lite" and self.learns_from_tensors:
            return runner.obtain_steps(*batch_size, on_device=True)
        return runner.obtain_steps(*batch_size)

    def _assess(self, samples: Samples) -> tuple[Tensor, Tensor | None]:
        with self.backend.no_grad():
            distribution, values = self.distribution_and_values(samples)
            return distribution.log_prob(samples.actions), values

    def _entropy_rewards(self, samples: Samples) -> Tensor:
        with self.backend.no_grad():
            entropies = self.entropy_rewards(self.distribution_and_values(samples)[0], samples)
        check_same_shape(entropy_rewards=entropies, log_probs=samples.log_probs)
        return entropies

    def _next_values(
        self, steps: StepBatch, values: np.ndarray, memories: np.ndarray | None
    ) -> np.ndarray:
        """V(s') for each step. That is mostly the next step's value, which `values` has already.

        The baseline runs only on the observations after the last step of the batch or of an
        episode.
        """
        b = backend_holding(values)
        beyond = tree.map_leaves(
            lambda *parts: b.concat(parts, 0), steps.last_observations, steps.final_observations
        )
        if memories is not None:
            beyond = WithMemory(beyond, b.concat([memories[-1], memories[steps.ends]], 0))
        further = self._trained_baseline.infer("value", beyond)
        return steps.successors(values, further[: steps.n_envs], further[steps.n_envs :])


def check_policy_and_baseline(owner: str, policy: object, baseline: object) -> None:
    if isinstance(policy, DeterministicMLPPolicy | DiscreteQFArgmaxPolicy):
        raise ConfigError(f"{owner} needs a stochastic policy: a Gaussian or categorical one.")
    if not (hasattr(baseline, "fit") and hasattr(baseline, "predict")):
        kind = type(baseline).__name__
        raise ConfigError(f"{owner}'s baseline needs fit and predict, which a {kind} lacks.")
