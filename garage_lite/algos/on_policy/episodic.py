"""Policy gradients on whole episodes, with a choice of objective and of solver."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from garage_lite.algos.algorithm import Runner
from garage_lite.algos.loss import Metrics
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.reps import features_of, solve_for_weights
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.solvers import Descent, NaturalStep, Solver
from garage_lite.algos.on_policy.trpo import OldParameters
from garage_lite.algos.trust_region import TrustRegion
from garage_lite.components.lbfgs import LBFGS
from garage_lite.core import (
    ConfigError,
    EpisodeBatch,
    Optimizer,
    StepBatch,
    Tensor,
    configurable,
    tree,
)
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import NonNegative
from garage_lite.functional import (
    Distribution,
    clipped_surrogate_loss,
    generalized_advantages,
    policy_gradient_loss,
)

Objective = Literal["log_prob", "ratio", "clipped_ratio", "reps"]


@configurable
class EpisodicPolicyGradient(OnPolicyAlgorithm):
    """The policy gradients of Duan et al. 2016 (arXiv:1604.06778), over a finite horizon.

    With r = π(a|s) / π_old(a|s) and ε = clip_range, the `objective` is the mean of

        "log_prob"       log π(a|s) A
        "ratio"          r A
        "clipped_ratio"  min(r A, clip(r, 1 - ε, 1 + ε) A)
        "reps"           log π(a|s) w, with the weights of `REPS`

    and `solver` lowers  loss = -objective - entropy_weight * mean(entropy).

    garage's on-policy algorithms run on this class. It differs from `PPO` in three ways: nothing is
    bootstrapped at a time limit, the baseline learns the plain discounted returns, and the
    advantages are centred over the whole batch. Batches of episodes differ in size, so the update
    is compiled for any number of rows.

    Attributes:
        value_solver: How a value network is trained on its `regression_loss`, after the policy.
        weights_kl: The `max_kl` of `REPS`.
        sampled_entropy: Estimate the entropy as -log π(a|s).
        softplus_entropy: Pass each step's entropy through a softplus, so that it is positive.
    """

    objective: Objective = "ratio"
    solver: Solver = Descent()
    value_solver: Descent = Descent()
    clip_range: NonNegative = 0.2
    weights_kl: NonNegative = 0.5
    entropy_weight: NonNegative = 0.0
    sampled_entropy: bool = False
    softplus_entropy: bool = False

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer", "value_optimizer")
    fixed_settings: ClassVar[tuple[str, ...]] = ("solver", "value_solver")

    def check_settings(self) -> None:
        super().check_settings()
        if self.objective not in get_args(Objective):
            raise ConfigError(unknown_name("objective", self.objective, get_args(Objective)))

    def build_parts(self) -> None:
        super().build_parts()
        b = self.backend
        self.optimizer: Optimizer | Any = None  # It stays None unless the solver is a `Descent`.
        self.value_optimizer: Optimizer | Any = None  # Likewise without a value network.
        if isinstance(self.solver, Descent):
            self.optimizer = b.optimizer(self.policy, **self.solver.optimizer)
        if self.trains_baseline:
            self.value_optimizer = b.optimizer(self.baseline, **self.value_solver.optimizer)
        # The present batch's episodes, and the steps that were repeated to fill its last sequence.
        self._n_episodes = 1
        self._n_repeated = 0

    def settings(self) -> dict[str, Any]:
        solvers = {"solver": self.solver, "value_solver": self.value_solver}
        spelt_out = {key: {"class": type(s).__name__, **vars(s)} for key, s in solvers.items()}
        return {**super().settings(), **spelt_out}

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            self.learn_episodes(runner.sampler.obtain_episodes(self.policy, runner.batch_size))
            self.log_metrics()

    def learn_episodes(self, episodes: EpisodeBatch) -> None:
        """Update from episodes that the present policy has just played."""
        steps = episodes.to_steps()
        n_steps = len(episodes.rewards)
        # The horizon is finite, so a time limit counts as a terminal step.
        steps.terminals = steps.ends
        steps.timeouts = np.zeros_like(steps.timeouts)
        self._n_episodes = len(episodes.lengths)
        self._n_repeated = 0
        if self.trains_on_sequences and n_steps % self.sequence_length:
            # Repeat the first steps, to fill the last sequence.
            self._n_repeated = -n_steps % self.sequence_length
            rows = np.arange(n_steps + self._n_repeated) % n_steps
            steps = StepBatch.from_transitions(**tree.index(steps.to_transitions(), rows))
        self.learn(steps)

    def with_estimates(
        self,
        samples: Samples,
        steps: StepBatch,
        *,
        rewards: np.ndarray,
        values: np.ndarray,
        next_values: np.ndarray,
    ) -> Samples:
        """Fill in the returns and the advantages. For "reps", the advantages are its weights."""
        columns = {"rewards": rewards, "values": values, "next_values": next_values}
        horizon = {"discounts": self.discount * ~steps.terminals, "ends": steps.ends}
        returns = values + generalized_advantages(**columns, **horizon, gae_lambda=1.0)
        # Repeated steps stop short of their episode's end, so they take their originals' results.
        n_own = len(rewards) - self._n_repeated
        if (variance := returns[:n_own].var()) > 0:
            errors = (returns - values)[:n_own]
            self.record_metrics({"ExplainedVariance": 1 - errors.var() / variance})
        if self.objective == "reps":
            advantages = self._reps_weights(steps, **columns)
        else:
            found = generalized_advantages(**columns, **horizon, gae_lambda=self.gae_lambda)
            flat = samples._replace(advantages=self.backend.tensor(found[:n_own]))
            advantages = self.backend.numpy(self.with_shaped_advantages(flat).advantages)
        originals = np.arange(len(rewards)) % n_own
        estimates = {"advantages": advantages[originals], "returns": returns[originals]}
        return samples._replace(**samples.as_rows(estimates))

    def update(self, samples: Samples) -> None:
        """Improve the policy and then a value network, and measure both before and after."""
        old = self.policy.infer("distribution_parameters", samples.policy_inputs)
        batch, old = self.backend.tensors((samples, old))
        measure = self._compiled_for_any_rows(self._measure)
        self.record_metrics({f"{name}Before": x for name, x in measure(batch, old).items()})
        if isinstance(self.solver, Descent):
            self._descend(self.solver, self._policy_step, self.loss, samples)
        else:
            data = batch, old, self._compiled_methods.schedule_values()
            solve = self._compiled_methods.get("solver", self._make_second_order_solver)
            solve(*data, **dataclasses.asdict(self.solver))
        if self.trains_baseline:
            self._descend(self.value_solver, self._value_step, self.value_loss, samples)
        self.record_metrics({f"{name}After": x for name, x in measure(batch, old).items()})

    def loss(self, batch: Samples) -> Tensor:
        """policy_loss - entropy_weight * mean(entropy)."""
        return self._loss_of(self.policy(batch.policy_inputs), batch)

    def policy_loss(self, distribution: Distribution, batch: Samples) -> Tensor:
        """Minus the mean of the chosen `objective`. The class's docstring has the formulas."""
        b, advantages = self.backend, batch.advantages
        log_probs = distribution.log_prob(batch.actions)
        if self.objective in ("log_prob", "reps"):
            return policy_gradient_loss(b, log_probs=log_probs, advantages=advantages)
        ratios = b.exp(log_probs - batch.log_probs)
        if self.objective == "ratio":
            return -b.mean(ratios * advantages)
        return clipped_surrogate_loss(
            b, ratios=ratios, advantages=advantages, clip_range=self.clip_range
        )

    def value_loss(self, batch: Samples) -> Tensor:
        """The baseline's own `regression_loss` on the discounted returns."""
        return self._trained_baseline.regression_loss(batch.baseline_inputs, batch.returns)

    def entropy_rewards(self, distribution: Distribution, batch: Samples) -> Tensor:
        """The entropy at each step, both for the entropy reward and for the bonus in the loss."""
        if self.sampled_entropy:
            entropies = -distribution.log_prob(batch.actions)
        else:
            entropies = distribution.entropy()
        return self.backend.softplus(entropies) if self.softplus_entropy else entropies

    def _loss_of(self, distribution: Distribution, batch: Samples) -> Tensor:
        loss = self.policy_loss(distribution, batch)
        if not self.entropy_weight:
            return loss
        entropy = self.backend.mean(self.entropy_rewards(distribution, batch))
        return loss - self.entropy_weight * entropy

    def _measure(self, batch: Samples, old: OldParameters) -> Metrics:
        b = self.backend
        with b.no_grad():
            distribution = self.policy(batch.policy_inputs)
            metrics = {
                "Loss": self._loss_of(distribution, batch),
                "KL": self._kl_from(old, distribution),
                "Entropy": b.mean(self.entropy_rewards(distribution, batch)),
            }
            if self.trains_baseline:
                metrics["ValueLoss"] = self.value_loss(batch)
            return metrics

    def _reps_weights(self, steps: StepBatch, **columns: np.ndarray) -> np.ndarray:
        space = self.env_spec.observation_space
        dual = solve_for_weights(
            steps, lambda rows: features_of(space, rows), self.discount, self.weights_kl, **columns
        )
        self.record_metrics({"Temperature": dual.temperature, "WeightsKL": dual.kl})
        return dual.weights.reshape(steps.rewards.shape)

    # The solvers.

    def _descend(
        self,
        solver: Descent,
        step: Callable[[Samples], Metrics],
        loss: Callable[[Samples], Tensor],
        samples: Samples,
    ) -> None:
        b = self.backend
        last_loss = math.nan
        for _ in range(solver.n_passes):
            if solver.tolerance and solver.n_passes > 1:
                with b.no_grad():
                    present = float(b.numpy(self._compiled_for_any_rows(loss)(samples)))
                if abs(present - last_loss) < solver.tolerance:
                    break
                last_loss = present
            self._pass_over(samples, solver, step)

    def _pass_over(self, samples: Samples, solver: Descent, step: Callable[..., Metrics]) -> None:
        step_on_any_rows = self._compiled_for_any_rows(step)
        n_rows, *sequence = samples.returns.shape
        if solver.minibatch_size:
            size = max(1, solver.minibatch_size // math.prod(sequence))
            full, rest = np.split(self._rng.permutation(n_rows), [n_rows - n_rows % size])
            if len(full):
                # Gathered beforehand, so that the step's shapes do not depend on the batch's.
                self.compiled_loop(step)(tree.index(samples, full.reshape(-1, size)))
            if len(rest):
                step_on_any_rows(tree.index(samples, rest))
        elif (count := min(n_rows, solver.count_minibatches(self._n_episodes))) > 1:
            for rows in np.array_split(self._rng.permutation(n_rows), count):
                step_on_any_rows(tree.index(samples, rows))
        else:
            step_on_any_rows(samples)

    def _policy_step(self, batch: Samples) -> Metrics:
        return self.optimizer.minimize(lambda: self.loss(batch))

    def _value_step(self, batch: Samples) -> Metrics:
        return self.value_optimizer.minimize(lambda: self.value_loss(batch))

    def _make_second_order_solver(self) -> Callable[..., object]:
        traced = self._compiled_methods.taking_schedules
        if isinstance(self.solver, NaturalStep):
            loss, divergence = traced(lambda batch, _: self.loss(batch)), traced(self._divergence)
            return TrustRegion(self.policy, loss, divergence, any_rows=True).step
        return LBFGS(self.policy, traced(self._loss_and_divergence)).minimize

    def _divergence(self, batch: Samples, old: OldParameters) -> Tensor:
        return self._kl_from(old, self.policy(batch.policy_inputs))

    def _loss_and_divergence(self, batch: Samples, old: OldParameters) -> tuple[Tensor, Tensor]:
        distribution = self.policy(batch.policy_inputs)
        return self._loss_of(distribution, batch), self._kl_from(old, distribution)

    def _kl_from(self, old: OldParameters, distribution: Distribution) -> Tensor:
        return self.backend.mean(self.policy.distribution(self.backend, **old).kl(distribution))
