"""Turns the episodes of each task into arrays of one shape."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from garage_lite.algos.on_policy.paths import predict_path
from garage_lite.components import ValueNetwork
from garage_lite.core import EpisodeBatch, Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.core.whole_state import as_stateful
from garage_lite.functional import discounted_returns, generalized_advantages


class Stage(NamedTuple):
    """The steps that every task took with its weights of one moment, as (task, step, ...).

    Attributes:
        shares: 0 on padding, and elsewhere such that each task counts alike in a mean over all.
        advantages: Times the shares.
        log_probs: Of the actions, under the weights that chose them.
        parameters: Of the distributions that the actions were drawn from.
    """

    observations: Tree
    actions: Tree
    shares: Tensor
    advantages: Tensor
    log_probs: Tensor = None
    parameters: Any = None


def make_stage(batches: Sequence[EpisodeBatch], advantages: Sequence[np.ndarray]) -> Stage:
    """Where episodes differ in length, tasks are padded to a power of two: shapes stay few."""
    lengths = np.concatenate([batch.lengths for batch in batches])
    size = max(map(len, advantages))
    if len(lengths) == 1 or np.ptp(lengths):
        size = 1 << (size - 1).bit_length()
    stages = []
    for batch, estimates in zip(batches, advantages, strict=True):
        rows = np.arange(size) % len(estimates)
        shares = (np.arange(size) < len(estimates)) * (size / len(estimates))
        observations, actions = tree.index((batch.observations, batch.actions), rows)
        stages.append(Stage(observations, actions, shares, shares * estimates[rows]))
    return tree.stack(stages)


def task_advantages(
    baseline: Any,
    batches: Sequence[EpisodeBatch],
    *,
    discount: float,
    gae_lambda: float,
    reward_scale: float,
) -> list[np.ndarray]:
    """Each task's, from the baseline fitted to its episodes alone. The baseline ends as it was.

    An episode's return is the objective, so nothing is added at a time limit.
    """
    if isinstance(baseline, ValueNetwork):
        baseline._require_optimizer()  # Or going back to a state without one would compile anew.
    stateful = as_stateful(baseline)
    start, advantages = stateful.get_state(), []
    for batch in batches:
        stops = np.cumsum(batch.lengths)
        ends = np.zeros(len(batch.rewards), bool)
        ends[stops - 1] = True
        rewards, discounts = reward_scale * batch.rewards, discount * ~ends
        columns = {
            "observations": batch.observations,
            "actions": batch.actions,
            "rewards": rewards,
            "returns": discounted_returns(rewards, discounts),
        }
        paths = [tree.index(columns, slice(*span)) for span in itertools.pairwise([0, *stops])]
        try:
            baseline.fit(paths)
            values = np.concatenate([predict_path(baseline, path) for path in paths])
        finally:
            stateful.set_state(start)
        advantages.append(
            generalized_advantages(
                rewards=rewards,
                values=values,
                next_values=np.roll(values, -1),
                discounts=discounts,
                ends=ends,
                gae_lambda=gae_lambda,
            )
        )
    return advantages
