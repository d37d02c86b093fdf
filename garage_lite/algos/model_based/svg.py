"""Stochastic value gradients through one step of a model, with replay."""

import math
from dataclasses import field
from typing import ClassVar

import numpy as np

from garage_lite.algos.algorithm import Runner, update_obs_statistics
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.model_based.base import ModelBased
from garage_lite.algos.optimizers import WithOptimizers
from garage_lite.components import ValueNetwork
from garage_lite.components.policies import GaussianMLPPolicy
from garage_lite.core import ConfigError, EnvSpec, StepBatch, Tensor, configurable, tree
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import (
    BatchSize,
    Count,
    Fraction,
    NonNegative,
    Positive,
    Repeats,
    RowCount,
    check,
)
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution, bootstrapped_targets, mean_squared_error
from garage_lite.replay_buffer import ReplayBuffer, Transitions
from garage_lite.spaces import Box


@configurable
class _WithBaseline(WithOptimizers):
    """Declares `baseline`, so that it comes before `dynamics` among SVG1's arguments."""

    baseline: ValueNetwork = field(kw_only=False)


@configurable
class SVG1(ModelBased, _WithBaseline):
    """Follows the gradient of r + discount * V(s') on real transitions, through policy and model.

    SVG(1), the stochastic value gradient (Heess et al. 2015, arXiv:1510.09142). For each replayed
    transition, it infers the noise with which the policy and the model would give the recorded a
    and s'. Holding that noise fixed makes r and s' differentiable functions of the policy's
    weights. With V' the target network, and π_then the policy that took the action,

                  w = min(max_weight, π(a|s) / π_then(a|s))
         value loss = mean(w (V(s) - r - discount * V'(s'))²)
        policy loss = -mean(w (r + discount * V(s'))) + kl_weight * mean(KL(π_old || π))

    Attributes:
        policy_lr: The policy's learning rate. By default `lr`.
        gradient_steps: The gradient steps in each epoch. Each trains the baseline and the policy.
        max_weight: The cap on importance weights.
        kl_weight: The penalty for moving from the policy that collected the epoch's steps.
        tau: How far the baseline's target moves towards it at each step.
    """

    lr: Schedule = 3e-4
    policy_lr: Schedule | None = None
    value_lr: Schedule = 1e-3
    reward_scale: Positive = 1.0
    discount: Fraction = 0.99
    buffer_size: Count = 100_000
    minibatch_size: RowCount = 128
    gradient_steps: Repeats = 200
    max_weight: Positive = 5.0
    kl_weight: NonNegative = 1.0
    max_grad_norm: Positive | None = 10.0
    tau: Fraction = 0.02

    state_fields: ClassVar[tuple[str, ...]] = (
        "baseline",
        "target_baseline",
        "policy_optimizer",
        "value_optimizer",
        "buffer",
    )
    network_names: ClassVar[tuple[str, ...]] = ("policy", "baseline")
    optimizer_names: ClassVar[tuple[str, ...]] = ("policy_optimizer", "value_optimizer")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_reward()
        actions = self.env_spec.action_space
        # Observations are stored flat, as the model takes them. The buffer clips the actions, so
        # the extra "samples" keeps them as the policy drew them.
        observations = Box(-math.inf, math.inf, (self.dynamics.observation_size,))
        extras = {"samples": tuple(actions.shape), "log_probs": ()}
        self.buffer = ReplayBuffer(EnvSpec(observations, actions), self.buffer_size, extras=extras)

    def check_settings(self) -> None:
        super().check_settings()
        n_drawn = self.gradient_steps * self.minibatch_size
        check("gradient_steps * minibatch_size", n_drawn, BatchSize)
        self._require("policy", GaussianMLPPolicy, "a Gaussian or tanh-Gaussian policy")
        if len(self.dynamics.elites) < self.dynamics.num_models:
            raise ConfigError("SVG1 differentiates through all members: leave n_elites out.")
        self._require("baseline", ValueNetwork, "a value network, which it can differentiate")
        if self.policy.memory_size or self.baseline.memory_size or self.baseline.trunk is not None:
            raise ConfigError("SVG1 needs networks without recurrence or a shared trunk.")

    def build_parts(self) -> None:
        super().build_parts()
        self.target_baseline = self.baseline.clone(f"target_{self.baseline.name}")
        self.policy_optimizer = self.make_optimizer(
            self.policy, rate="policy_lr", max_grad_norm=self.max_grad_norm, exclude=[self.baseline]
        )
        self.value_optimizer = self.make_optimizer(self.baseline, rate="value_lr")

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "buffer_size":
            self.buffer.buffer_size = self.buffer_size
        elif name == "dynamics":
            self._check_reward()

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            progress = runner.progress
            self.record_imagined_return()
            self.learn(runner.obtain_steps(), progress)
            self.log_metrics()

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        """Store the policy's new steps, fit the model, and take `gradient_steps` steps.

        `progress` is the share of the run that is done, from 0 to 1. Schedules follow it.
        """
        self.run_progress = progress
        self.observe(steps)
        self.fit_model()
        self._store(steps)
        shape = (self.gradient_steps, self.minibatch_size)
        minibatches = self.buffer.sample(shape, discount=self.discount)
        old = self.policy.infer("distribution_parameters", minibatches.observations)
        self.record_metrics(self.compiled_loop(self._step)((minibatches, old)))
        observations = tree.merge_leading(steps.observations)
        update_obs_statistics(observations, self.policy, self.baseline)

    def rebuild(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """The rewards and the observed next observations, as functions of the policy's weights."""
        return self._rebuild(batch, self.policy(batch.observations))

    def value_loss(self, batch: Transitions) -> Loss | Tensor:
        """mean(w (V(s) - r - discount * V'(s'))²), where w is `batch.weights`. It is compiled."""
        b = self.backend
        rewards = self.reward_scale * batch.rewards
        with b.no_grad():
            next_values = self.target_baseline.value(batch.next_observations)
            targets = bootstrapped_targets(
                b, rewards=rewards, discounts=batch.discounts, next_values=next_values
            )
        values = self.baseline.value(batch.observations)
        return mean_squared_error(b, predictions=values, targets=targets, weights=batch.weights)

    def policy_loss(self, batch: Transitions, old: Distribution) -> Loss | Tensor:
        """-mean(w (r + discount * V(s'))) + kl_weight * mean(KL(π_old || π)). It is compiled.

        `old` is π_old, the distribution of the policy that collected this epoch's steps.
        """
        b = self.backend
        distribution = self.policy(batch.observations)
        rewards, following = self._rebuild(batch, distribution)
        returns = self.reward_scale * rewards + batch.discounts * self.baseline.value(following)
        kl = b.mean(old.kl(distribution))
        return Loss(self.kl_weight * kl - b.mean(batch.weights * returns), {"KL": kl})

    def _check_reward(self) -> None:
        """Refuse a `reward_fn` that the back end cannot differentiate."""
        b, model = self.backend, self.dynamics
        if model.reward_fn is None:
            return
        sizes = model.observation_size, model.action_size, model.observation_size
        inputs = [b.tensor(np.ones((2, size))) for size in sizes]

        def slopes(*arrays: Tensor) -> list[Tensor]:
            return b.gradients(lambda: b.sum(model.reward(*arrays)), arrays)

        try:
            b.compile(slopes, optimize=False)(*inputs)
        except Exception as error:  # A user's function may raise anything.
            raise ConfigError(
                "SVG1 differentiates reward_fn, so write it with the functions of the back end "
                "that it is given, such as b.square, and not with NumPy's."
            ) from error

    def _store(self, steps: StepBatch) -> None:
        space = self.env_spec.observation_space
        columns = steps.to_transitions()
        for name in ("observations", "next_observations"):
            flat = space.flatten_n(tree.merge_leading(columns[name]))
            columns[name] = flat.reshape(*steps.rewards.shape, -1)
        log_probs_of = self._compiled_for_any_rows(self._log_probs_of)
        log_probs = self.backend.numpy(log_probs_of(columns["observations"], steps.actions))
        flattened = StepBatch.from_transitions(**columns)
        self.buffer.add(flattened, samples=steps.actions, log_probs=log_probs)

    def _step(self, inputs: tuple[Transitions, Tree]) -> Metrics:
        b = self.backend
        batch, old = inputs
        extras: Tree = batch.extras
        with b.no_grad():
            log_ratios = (
                self._log_probs_of(batch.observations, extras["samples"]) - extras["log_probs"]
            )
            weights = b.exp(b.minimum(log_ratios, math.log(self.max_weight)))
        batch = batch._replace(weights=weights)
        before = self.policy.distribution(b, **old)
        value_lr, policy_lr = self.learning_rate("value_lr"), self.learning_rate("policy_lr")
        value = self.minimize(
            self.value_optimizer, lambda: self.value_loss(batch), value_lr, "Value"
        )
        b.polyak(self.target_baseline, self.baseline, self.tau)
        policy = self.minimize(
            self.policy_optimizer, lambda: self.policy_loss(batch, before), policy_lr
        )
        return {**value.metrics, **policy.metrics, "ImportanceWeight": b.mean(weights)}

    def _rebuild(self, batch: Transitions, distribution: Distribution) -> tuple[Tensor, Tensor]:
        b = self.backend
        extras: Tree = batch.extras
        space = self.env_spec.action_space
        actions = b.clip(
            distribution.rebuild(extras["samples"]), *b.tensors((space.low, space.high))
        )
        actions = b.reshape(actions, (-1, self.dynamics.action_size))
        by_member = self.dynamics(batch.observations, actions).rebuild(batch.next_observations)
        following = b.mean(by_member, 0)
        return self.dynamics.reward(batch.observations, actions, following), following

    def _log_probs_of(self, observations: Tensor, actions: Tensor) -> Tensor:
        with self.backend.no_grad():
            return self.policy(observations).log_prob(actions)
