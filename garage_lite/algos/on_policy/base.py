"""The loop and the advantages that on-policy algorithms share."""

import abc
from dataclasses import field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from garage_lite.algos.algorithm import Algorithm, Runner
from garage_lite.algos.on_policy.paths import Paths
from garage_lite.algos.on_policy.sequences import Layout, MemoryTracker
from garage_lite.components import ValueNetwork
from garage_lite.components.component import in_chunks
from garage_lite.components.policies import DeterministicMLPPolicy, DiscreteQFArgmaxPolicy
from garage_lite.components.recurrence import WithMemory
from garage_lite.core import ConfigError, StepBatch, Tensor, configurable, tree
from garage_lite.core.foreign_state import as_stateful
from garage_lite.core.settings import Count, Fraction
from garage_lite.core.tree import Tree
from garage_lite.functional import (
    Distribution,
    RewardScaler,
    generalized_advantages,
    standardize,
)

#: The parts that keep their own copy of a setting.
_HOLDERS = {"discount": "_reward_scaler", "max_grad_norm": "optimizer"}


class Samples(NamedTuple):
    """A batch made ready for the update. A row is a step or, with recurrence, a sequence of steps.

    Attributes:
        starts: With recurrence, which steps begin an episode.
        memories: The policy's and the baseline's memory before each row, if they have any.
    """

    observations: Tree
    actions: Tree
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    starts: Tensor = None
    memories: tuple[Tensor, Tensor] = (None, None)

    def inputs(self, network: int) -> Tree:
        """What to call the policy (0) or the baseline (1) on."""
        memory = self.memories[network]
        return (
            self.observations
            if memory is None
            else WithMemory(self.observations, memory, self.starts)
        )


@configurable
class OnPolicyAlgorithm(Algorithm):
    """Each epoch it collects `batch_size` steps, estimates their advantages and updates.

    Attributes:
        baseline: A value network, which the update trains, or any object with `fit(paths)` and
            `predict(path)`, which is fitted after it.
        center_adv: Standardise the advantages, in each minibatch.
        positive_adv: Then shift them so that the least is 0.
        normalize_rewards: Divide rewards by the running spread of the discounted return.
        sequence_length: With a recurrent network, how many steps gradients reach back.
    """

    baseline: Any = field(kw_only=False)
    discount: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    center_adv: bool = True
    positive_adv: bool = False
    normalize_rewards: bool = False
    sequence_length: Count = 16

    state_fields: ClassVar[tuple[str, ...]] = ("_baseline", "_reward_scaler", "_trackers")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_policy_and_baseline(type(self).__name__, self.policy, self.baseline)
        self._baseline = as_stateful(self.baseline)
        self._trains_baseline = isinstance(self.baseline, ValueNetwork)
        self._networks = [self.policy, self.baseline] if self._trains_baseline else [self.policy]
        self._trackers = [MemoryTracker(network) for network in (self.policy, self.baseline)]
        self._is_recurrent = any(tracker.size for tracker in self._trackers)
        self._reward_scaler = RewardScaler(discount=self.discount)
        self._compiled_assess = self.backend.compile_any_rows(self._assess)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if (holder := _HOLDERS.get(name, "")) in vars(self):
            setattr(vars(self)[holder], name, value)

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            progress = runner.progress
            self.learn(runner.obtain_steps(), progress)
            self._record_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        """Update from the policy's own next steps. `progress`, from 0 to 1, drives schedules."""
        layout = Layout(steps, self.sequence_length if self._is_recurrent else None)
        before, after = zip(*(t.follow(steps, layout) for t in self._trackers), strict=True)
        observations, actions = layout.to_rows((steps.observations, steps.actions))
        starts = layout.to_rows(steps.timesteps == 0) if self._is_recurrent else None
        samples = Samples(observations, actions, None, None, None, starts, before)
        log_probs, values = in_chunks(self.backend, self._compiled_assess, samples)
        paths = None if self._trains_baseline else Paths(steps)
        if paths is None:
            values = layout.from_rows(values)
            next_values = self._next_values(steps, values, after[1])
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
        estimates = layout.to_rows({"advantages": advantages, "returns": returns})
        self._improve(samples._replace(log_probs=log_probs, **estimates), progress)
        if paths is not None:
            self.baseline.fit(paths.with_returns(returns))
        # Only now, so that the update saw the very policy that collected the steps.
        self._update_obs_statistics(tree.merge_leading(steps.observations), *self._networks)
        if returns.var() > 0:
            self._note({"ExplainedVariance": 1 - advantages.var() / returns.var()})

    @abc.abstractmethod
    def _improve(self, samples: Samples, progress: float) -> None:
        """Update the policy, and the baseline if it is a value network."""

    def _minibatches(self, samples: Samples, minibatch_size: int, n_passes: int) -> np.ndarray:
        steps_per_row = samples.returns[0].size
        return self._shuffled(len(samples.returns), minibatch_size / steps_per_row, n_passes)

    def _forward(self, samples: Samples) -> tuple[Distribution, Tensor | None]:
        """The policy's distribution, and the values if the baseline is a network."""
        if self._trains_baseline and self.baseline.trunk is self.policy:
            values, distribution = self.baseline.value_with_policy(self.policy, samples.inputs(0))
            return distribution, values
        values = self.baseline.value(samples.inputs(1)) if self._trains_baseline else None
        return self.policy(samples.inputs(0)), values

    def _shape_advantages(self, advantages: Tensor) -> Tensor:
        b = self.backend
        if self.center_adv and tuple(advantages.shape) not in ((1,), (1, 1)):
            advantages = standardize(b, advantages)
        return advantages + b.max(-advantages) if self.positive_adv else advantages

    def _assess(self, samples: Samples) -> tuple[Tensor, Tensor | None]:
        with self.backend.no_grad():
            distribution, values = self._forward(samples)
            return distribution.log_prob(samples.actions), values

    def _next_values(
        self, steps: StepBatch, values: np.ndarray, memories: np.ndarray | None
    ) -> np.ndarray:
        beyond = tree.concatenate([steps.last_observations, steps.final_observations])
        if memories is not None:
            beyond = WithMemory(beyond, np.concatenate([memories[-1], memories[steps.ends]]))
        last, final = np.split(self.baseline.infer("value", beyond), [steps.n_envs])
        return steps.successors(values, last, final)

    def _scaled_rewards(self, steps: StepBatch) -> np.ndarray:
        if not self.normalize_rewards:
            return steps.rewards
        self._reward_scaler.restart(steps.timesteps[0] == 0)
        self._reward_scaler.update(steps.rewards, steps.ends)
        return self._reward_scaler.scale(steps.rewards)


def check_policy_and_baseline(owner: str, policy: Any, baseline: Any) -> None:
    if isinstance(policy, DeterministicMLPPolicy | DiscreteQFArgmaxPolicy):
        raise ConfigError(f"{owner} needs a stochastic policy: a Gaussian or categorical one.")
    if not (hasattr(baseline, "fit") and hasattr(baseline, "predict")):
        kind = type(baseline).__name__
        raise ConfigError(f"{owner}'s baseline needs fit and predict, which a {kind} lacks.")
