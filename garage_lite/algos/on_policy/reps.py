"""Relative entropy policy search."""

from collections.abc import Callable

import numpy as np

from garage_lite import spaces
from garage_lite.algos.loss import Loss
from garage_lite.algos.on_policy.joint import JointlyTrained
from garage_lite.algos.on_policy.reps_dual import Solution, solve_dual
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.core import ConfigError, StepBatch, Tensor, configurable, tree
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, NonNegative, Repeats
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution, mean_squared_error, weighted_mean
from garage_lite.spaces.nested import NestedSpace


@configurable
class REPS(JointlyTrained):
    """Reweights each batch for the most reward within `max_kl`, and fits the policy to that.

    Peters, Mülling and Altün 2010, "Relative entropy policy search". The features φ(s) are 1, the
    baseline's value and `features`. With Δ = discount φ(s') - φ(s), where φ is 0 in a terminal
    state, the Bellman errors are δ = r + v · Δ. The temperature η and v minimise the dual

        g(η, v) = η max_kl + η (mean(exp(δ / η)) - 1) - v · mean(Δ)

    and the weights are w = exp(δ / η). Then

        loss = -mean(w log π(a|s))
               - entropy_weight * mean(entropy) + value_weight * mean((V(s) - return)²)

    Attributes:
        max_kl: The paper's ε: the KL divergence of the reweighted steps from the batch.
        minibatch_size: The batch is split evenly into minibatches of about this many steps.
        update_epochs: Passes over each batch.
        gae_lambda: It affects only the returns that the baseline learns.
    """

    max_kl: Schedule = 0.5
    lr: Schedule = 1e-3
    minibatch_size: Count = 256
    update_epochs: Repeats = 10
    center_adv: bool = False
    entropy_weight: NonNegative = 0.0
    value_weight: NonNegative = 0.5

    @property
    def learns_from_tensors(self) -> bool:
        """False, because SciPy solves the dual, and needs NumPy arrays."""
        return False

    def check_settings(self) -> None:
        super().check_settings()
        if self.center_adv or self.positive_adv:
            raise ConfigError(
                "REPS weighs steps by their Bellman errors, and uses no advantages: leave "
                "center_adv and positive_adv out."
            )

    def with_estimates(
        self,
        samples: Samples,
        steps: StepBatch,
        *,
        rewards: np.ndarray,
        values: np.ndarray,
        next_values: np.ndarray,
    ) -> Samples:
        """Also solve the dual, and put the resulting "weights" into the batch's `extras`."""
        columns = {"rewards": rewards, "values": values, "next_values": next_values}
        max_kl = self.scheduled("max_kl")
        dual = solve_for_weights(steps, self.features, self.discount, max_kl, **columns)
        self.record_metrics({"Temperature": dual.temperature, "WeightsKL": dual.kl})
        samples = super().with_estimates(samples, steps, **columns)
        return samples.with_extras(weights=dual.weights.reshape(rewards.shape))

    def features(self, observations: Tree) -> np.ndarray:
        """A row of features for each observation: x and x² for a `Box`, or else one-hot vectors."""
        return features_of(self.env_spec.observation_space, observations)

    def update(self, samples: Samples) -> None:
        rows = self.minibatches(samples, self.minibatch_size, self.update_epochs)
        self.step_on_minibatches(samples, rows)

    def loss(self, batch: Samples) -> Loss:
        """policy_loss - entropy_weight * mean(entropy) + value_weight * value_loss."""
        distribution, values = self.distribution_and_values(batch)
        entropy = Loss(self.backend.mean(distribution.entropy())).logged_as("Entropy")
        loss = Loss.of(self.policy_loss(distribution, batch)).logged_as("PolicyLoss")
        loss = loss.plus(entropy, -self.entropy_weight)
        if values is None:
            return loss
        value_loss = Loss.of(self.value_loss(values, batch)).logged_as("ValueLoss")
        return loss.plus(value_loss, self.value_weight)

    def policy_loss(self, distribution: Distribution, batch: Samples) -> Loss | Tensor:
        """-mean(w log π(a|s)), with the weights w of Peters, Mülling and Altün 2010."""
        log_probs = distribution.log_prob(batch.actions)
        return -weighted_mean(self.backend, log_probs, batch.extras["weights"])

    def value_loss(self, values: Tensor, batch: Samples) -> Loss | Tensor:
        """mean((V(s) - return)²)."""
        return mean_squared_error(self.backend, predictions=values, targets=batch.returns)


def solve_for_weights(
    steps: StepBatch,
    features: Callable[[Tree], np.ndarray],
    discount: float,
    max_kl: float,
    *,
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
) -> Solution:
    """Build a batch's features and solve the dual. The arrays have the shape (time, env)."""

    def phi(observations: Tree, values: np.ndarray) -> np.ndarray:
        own = features(tree.merge_leading(observations))
        if np.shape(own)[:-1] != (len(steps),):
            raise ConfigError(
                f"features gave the shape {np.shape(own)}, but must give a row for each of "
                f"the {len(steps)} observations."
            )
        return np.column_stack([np.ones(len(steps)), values.ravel(), own])

    following = phi(steps.next_observations, next_values)
    following[steps.terminals.ravel()] = 0.0
    changes = discount * following - phi(steps.observations, values)
    if not steps.terminals.any():
        # The constant feature then holds the weights' mean at 1, even with a discount of 1.
        changes[:, 0] = 1.0
    return solve_dual(rewards.ravel(), changes, max_kl)


def features_of(space: spaces.Space, batch: Tree) -> np.ndarray:
    if isinstance(space, NestedSpace):
        return np.hstack([features_of(part, batch[key]) for key, part in space.parts()])
    if isinstance(space, spaces.Image):  # It has too many pixels, so it is left to the baseline.
        return np.empty((len(batch), 0))
    rows = space.flatten_n(batch).astype(np.float64)
    return np.hstack([rows, rows**2]) if isinstance(space, spaces.Box) else rows
