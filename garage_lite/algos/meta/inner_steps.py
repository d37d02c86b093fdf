"""MAML's inner steps, which adapt the policy to all tasks at once. MB-MPO uses them too."""

import abc
from collections.abc import Callable
from dataclasses import field
from typing import ClassVar, NamedTuple

import numpy as np

from garage_lite.algos.algorithm import Algorithm, update_obs_statistics
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.meta.stages import Stage, make_stage, task_advantages
from garage_lite.algos.on_policy.base import check_policy_and_baseline
from garage_lite.components import Component, Policy, ValueNetwork
from garage_lite.components.stacking import Stacked, call_stacked
from garage_lite.core import (
    ConfigError,
    EpisodeBatch,
    NonFiniteError,
    Tensor,
    configurable,
    get_backend,
    tree,
)
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.settings import Fraction, NonNegative, Positive, Span
from garage_lite.core.whole_state import as_stateful
from garage_lite.functional import Distribution, standardize

#: Plays new episodes of each task. Its argument has a row of policy weights for each task, or is
#: None to use the policy's own weights in all tasks.
PlayTasks = Callable[[np.ndarray | None], list[EpisodeBatch]]


class Adaptation(NamedTuple):
    """The result of the inner steps.

    Attributes:
        stages: The data of each inner step.
        weights: The adapted weights by variable name, each with the tasks on its first axis.
        param_values: The same, as a row like `policy.get_param_values()` for each task.
        first_episodes: The episodes that the policy played in each task before it adapted.
    """

    stages: list[Stage]
    weights: Stacked
    param_values: np.ndarray
    first_episodes: list[EpisodeBatch]


@configurable
class WithInnerSteps(Algorithm):
    """An algorithm that adapts its policy to each task by gradient steps, and learns through them.

    As in MAML (Finn et al. 2017, arXiv:1703.03400). With r = π(a|s) / π_old(a|s), each task's
    weights are

        θ' = θ - inner_lr * ∇ inner_loss(θ),  where  inner_loss = -mean(r A)

    Attributes:
        baseline: Any object with `fit(paths)` and `predict(path)`. It is fitted to each task anew.
        inner_lr: The learning rate of the inner steps. With `learn_inner_lr`, its initial value.
        inner_steps: The number of inner steps. Each learns from new episodes.
        first_order: Treat the inner gradient as a constant, which avoids second derivatives.
        center_adv: Standardise the advantages, in each task.
        positive_adv: Then shift the advantages, so that each task's smallest is 0.
        entropy_weight: The weight of an entropy bonus, in the inner loss and in the outer loss.
        measure_outer_step: Also log `measures` before and after each outer step, which takes two
            more passes over the data.
    """

    baseline: ValueNetwork | FittedBaseline = field(kw_only=False)
    inner_lr: Positive = 0.1
    inner_steps: Span = 1
    learn_inner_lr: bool = False
    first_order: bool = False
    discount: Fraction = 0.99
    gae_lambda: Fraction = 1.0
    center_adv: bool = True
    reward_scale: Positive = 1.0
    positive_adv: bool = False
    entropy_weight: NonNegative = 0.0
    measure_outer_step: bool = False

    state_fields: ClassVar[tuple[str, ...]] = ("_baseline", "_learned_inner_lr")
    fixed_settings: ClassVar[tuple[str, ...]] = ("learn_inner_lr",)
    network_names: ClassVar[tuple[str, ...]] = ("policy", "baseline")

    def check_settings(self) -> None:
        super().check_settings()
        check_policy_and_baseline(type(self).__name__, self.policy, self.baseline)
        if self.policy.memory_size:
            raise ConfigError(f"{type(self).__name__} takes a policy without memory: see RL2.")

    def build_parts(self) -> None:
        super().build_parts()
        self._baseline = as_stateful(self.baseline)
        self._learned_inner_lr = self.backend.scalar(self.inner_lr) if self.learn_inner_lr else None

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "inner_lr" and self._learned_inner_lr is not None:
            (variable,) = self._learned_inner_lr.named_variables().values()
            self.backend.assign(variable, np.float32(self.inner_lr))

    def trained_networks(self) -> list[Component]:
        """The policy, and the inner step's size if that is learned."""
        return tree.leaves([self.policy, self._learned_inner_lr])

    def take_inner_steps(self, play: PlayTasks, n_tasks: int) -> Adaptation:
        """Adapt to each task from the episodes that `play` gives. The policy stays as it is."""
        shared = self.backend.arrays(self.policy.named_variables(trainable_only=True))
        weights = tree.stack([shared] * n_tasks)
        stages, played = [], []
        for step in range(self.inner_steps):
            played.append(play(self._flatten(weights) if step else None))
            stage, weights = self._stage_and_next_weights(played[-1], weights)
            stages.append(stage)
        return Adaptation(stages, weights, self._flatten(weights), played[0])

    def take_inner_step(self, policy: Policy, episodes: EpisodeBatch) -> None:
        """Move a copy of the policy by one inner step, on episodes that it played in one task."""
        weights = tree.stack([self.backend.arrays(policy.named_variables(trainable_only=True))])
        _, adapted = self._stage_and_next_weights([episodes], weights)
        policy.set_param_values(self._flatten(adapted)[0])

    def take_outer_step(self, adaptation: Adaptation, episodes: list[EpisodeBatch]) -> None:
        """Move the policy, given the episodes that each task's adapted weights played."""
        last_stage, _ = self._stage_and_next_weights(episodes, adaptation.weights)
        stages = [*adaptation.stages, last_stage]
        self._measure(stages, "Before")
        self.update(stages)
        self._measure(stages, "After")
        # This comes last, because new statistics change the policy, and the update must start from
        # the policy that collected the steps.
        self._update_obs_statistics([*adaptation.first_episodes, *episodes])
        if self._learned_inner_lr is not None:
            self.record_metrics({"InnerLearningRate": self._learned_inner_lr.get_param_values()})

    @abc.abstractmethod
    def update(self, stages: list[Stage]) -> None:
        """Take the outer step.

        `stages` has the data of each inner step, and last the episodes of the adapted policies.
        """

    def loss(self, distributions: list[Distribution], stages: list[Stage]) -> Loss | Tensor:
        """The outer loss. `distributions` are the results of `unroll(stages)`."""
        raise NotImplementedError

    def measures(self, stages: list[Stage]) -> Metrics:
        """The outer loss, the adapted policies' KL divergence, and the entropy before adapting."""
        distributions = self.unroll(stages)
        measures = {
            "Loss": self._outer_loss(distributions, stages).value,
            "KL": self.divergence(distributions[-1], stages[-1]),
            "Entropy": self._entropy(distributions[0], stages[0]),
        }
        return tree.map_leaves(self.backend.stop_gradient, measures)

    def inner_loss(self, distribution: Distribution, stage: Stage) -> Loss | Tensor:
        """The sum over tasks of -mean(r A), as in Finn et al. 2017. It is compiled."""
        # r and log π have the same gradient here, but not the same second derivative. Only that of
        # r accounts for how the weights change which actions are drawn, as the outer step needs.
        b = self.backend
        return -b.sum(b.mean(self.ratios(distribution, stage) * stage.advantages, 1))

    def unroll(self, stages: list[Stage]) -> list[Distribution]:
        """Repeat the inner steps from the current weights, so that gradients flow through them.

        Returns the policy's distribution at each stage.
        """
        b = self.backend
        n_tasks = stages[0].shares.shape[0]
        weights = {
            name: b.broadcast_to(variable, (n_tasks, *variable.shape)) * 1.0
            for name, variable in self.policy.named_variables(trainable_only=True).items()
        }
        distributions = []
        for stage in stages[:-1]:
            weights, distribution = self._inner_step(weights, stage)
            distributions.append(distribution)
        return [*distributions, call_stacked(self.policy, weights, stages[-1].observations)]

    def ratios(self, distribution: Distribution, stage: Stage) -> Tensor:
        """r = π(a|s) / π_old(a|s), where π_old is the policy that played the stage."""
        b = self.backend
        log_probs = distribution.log_prob(stage.actions)
        old = b.stop_gradient(log_probs) if stage.log_probs is None else stage.log_probs
        return b.exp(log_probs - old)

    def divergence(self, distribution: Distribution, stage: Stage) -> Tensor:
        """mean(KL(π_old || π)), where π_old is the policy that played the stage."""
        old = self.policy.distribution(self.backend, **stage.parameters)
        return self.backend.mean(old.kl(distribution) * stage.shares)

    # Between the episodes, in NumPy.

    def _update_obs_statistics(self, batches: list[EpisodeBatch]) -> None:
        seen = tree.concatenate([batch.observations for batch in batches])
        update_obs_statistics(seen, self.policy)

    def _measure(self, stages: list[Stage], moment: str) -> None:
        if self.measure_outer_step:
            measures = self.compiled(self.measures)(stages)
            self.record_metrics({name + moment: value for name, value in measures.items()})

    def _stage_and_next_weights(
        self, batches: list[EpisodeBatch], weights: Stacked
    ) -> tuple[Stage, Stacked]:
        """Make a `Stage` of the episodes played with these weights, and take its inner step."""
        advantages = task_advantages(
            self.baseline,
            batches,
            discount=self.discount,
            gae_lambda=self.gae_lambda,
            reward_scale=self.reward_scale,
        )
        if self.center_adv:
            advantages = [standardize(get_backend("np"), each) for each in advantages]
        if self.positive_adv:
            advantages = [each - each.min() for each in advantages]
        stage = make_stage(batches, advantages)
        inner_step = self.compiled(self._detached_inner_step)
        log_probs, parameters, following = self.backend.arrays(inner_step(weights, stage))
        return stage._replace(log_probs=log_probs, parameters=parameters), following

    def _flatten(self, weights: Stacked) -> np.ndarray:
        names = self.policy.named_variables(trainable_only=True)  # TF sorts a result's keys.
        rows = np.hstack([weights[name].reshape(len(weights[name]), -1) for name in names])
        if not np.isfinite(rows).all():
            raise NonFiniteError(
                f"{type(self).__name__}'s inner step diverged. Try a lower inner_lr or lr."
            )
        return rows

    # The differentiable part, for all tasks at once.

    def _outer_loss(self, distributions: list[Distribution], stages: list[Stage]) -> Loss:
        loss = Loss.of(self.loss(distributions, stages))
        if not self.entropy_weight:
            return loss
        return loss.plus(self._entropy(distributions[-1], stages[-1]), -self.entropy_weight)

    def _entropy(self, distribution: Distribution, stage: Stage) -> Tensor:
        return self.backend.mean(distribution.entropy() * stage.shares)

    def _detached_inner_step(
        self, weights: Stacked, stage: Stage
    ) -> tuple[Tensor, dict[str, Tensor], Stacked]:
        """The log-probabilities and parameters before an inner step, and the weights after it.

        None of them carries gradients.
        """
        b = self.backend
        # Copies, since torch does not replay a function that differentiates by its own inputs.
        weights = {name: weight * 1.0 for name, weight in weights.items()}
        following, distribution = self._inner_step(weights, stage)
        results = distribution.log_prob(stage.actions), distribution.parameters, following
        return tree.map_leaves(b.stop_gradient, results)

    def _inner_step(self, weights: Stacked, stage: Stage) -> tuple[Stacked, Distribution]:
        """Each task's weights after the step, and the distribution before it."""
        b = self.backend
        seen = []

        def loss() -> Tensor:
            seen.append(call_stacked(self.policy, weights, stage.observations))
            value = Loss.of(self.inner_loss(seen[0], stage)).value
            if not self.entropy_weight:
                return value
            n_tasks = stage.shares.shape[0]  # The inner loss is a sum over them.
            return value - self.entropy_weight * n_tasks * self._entropy(seen[0], stage)

        gradients = b.gradients(loss, list(weights.values()), nested=True)
        if self.first_order:
            gradients = [b.stop_gradient(gradient) for gradient in gradients]
        size = self.inner_lr if self._learned_inner_lr is None else self._learned_inner_lr()
        pairs = zip(weights.items(), gradients, strict=True)
        return {name: weight - size * gradient for (name, weight), gradient in pairs}, seen[0]
