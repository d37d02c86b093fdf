"""Turns the episodes of each task into arrays of one shape."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from garage_lite.algos.on_policy.paths import predict_path
from garage_lite.components import ValueNetwork
from garage_lite.core import EpisodeBatch, Tensor, tree
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.tree import Tree
from garage_lite.core.whole_state import as_stateful
from garage_lite.functional import discounted_returns, generalized_advantages


class Stage(NamedTuple):
    """The steps of all tasks at one stage of adaptation, in arrays of shape (task, step, ...).

    Tasks with fewer steps are padded to the same length.

    Attributes:
        shares: Each step's weight. It is 0 on padding, and otherwise such that every task counts
            equally in a mean over the whole array.
        advantages: The advantages, already multiplied by `shares`.
        log_probs: The log-probabilities of the actions, under the weights that chose them.
        parameters: The parameters of the distributions that the actions were drawn from.
    """

    observations: Tree
    actions: Tree
    shares: Tensor
    advantages: Tensor
    log_probs: Tensor = None
    parameters: Tree = None


def make_stage(batches: Sequence[EpisodeBatch], advantages: Sequence[np.ndarray]) -> Stage:
    """Stack each task's episodes and advantages into a `Stage`.

    If episodes vary in length, the steps are padded to a power of two, since each new shape would
    compile the update again.
    """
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
    baseline: FittedBaseline,
    batches: Sequence[EpisodeBatch],
    *,
    discount: float,
    gae_lambda: float,
    reward_scale: float,
) -> list[np.ndarray]:
    """Each task's advantages, from the baseline fitted to that task's episodes alone.

    The baseline's state is restored after each task. The objective is the return of an episode, so
    nothing is bootstrapped at a time limit.
    """
    if isinstance(baseline, ValueNetwork):
        # Restoring a state that has no optimizer would compile the fit again for every task.
        baseline._require_optimizer()
    stateful = as_stateful(baseline)
    start = stateful.get_state()
    advantages = []
    for batch in batches:
        stops = np.cumsum(batch.lengths)
        ends = np.zeros(len(batch.rewards), bool)
        ends[stops - 1] = True
        rewards = reward_scale * batch.rewards
        discounts = discount * ~ends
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
