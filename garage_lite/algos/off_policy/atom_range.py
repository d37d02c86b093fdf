"""Checks that Rainbow's atoms, which span `v_min` to `v_max`, fit the returns it must learn."""

import contextlib
import contextvars
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from garage_lite.algos.loss import Metrics
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.core import Backend, Tensor

#: For these metrics, the log has an epoch's extreme and not its mean.
EXTREMES = {"MinTarget": np.min, "MaxTarget": np.max, "MaxAbsReward": np.max}

#: An overshoot below this share of the range is a rounding error, as in 1 + 0.99 * 100 > 100.
_ROUNDING = 1e-5
#: The range is too narrow if more than this share of the targets' probability falls outside it,
_MOST_CLIPPED_MASS = 0.05
#: or if even one target lies outside it by more than this share of its width.
_MOST_OVERSHOOT = 0.1
#: The range is too wide if all targets are closer to 0 than this many gaps between atoms.
_FEWEST_GAPS = 2

_collected = contextvars.ContextVar[Metrics | None]("atom_metrics", default=None)


class Misfit(NamedTuple):
    """A way in which the atoms' range does not fit the returns.

    Attributes:
        message: The problem and its fix, to follow the algorithm's name in a warning.
        is_certain: Whether the rewards alone prove it. Otherwise it rests on the targets, which
            early in a run mostly reflect the initial weights.
    """

    message: str
    is_certain: bool


@contextlib.contextmanager
def collecting() -> Iterator[Metrics]:
    """Collects the metrics of `measure` in this scope, since `targets` cannot return metrics."""
    metrics: Metrics = {}
    token = _collected.set(metrics)
    try:
        yield metrics
    finally:
        _collected.reset(token)


def measure(b: Backend, *, probs: Tensor, batch: Minibatch, atoms: np.ndarray) -> None:
    """Measure the targets r + discount * z, before they are projected onto the atoms z.

    `probs` has the shape (n, n_atoms), and holds the probability of each atom.
    """
    if (metrics := _collected.get()) is None:
        return
    centre, radius = float(atoms[-1] + atoms[0]) / 2, float(atoms[-1] - atoms[0]) / 2
    moved = batch.rewards[:, None] + batch.discounts[:, None] * b.tensor(atoms)
    is_clipped = b.abs(moved - centre) > radius * (1 + 2 * _ROUNDING)
    means = b.sum(probs * moved, -1)
    metrics["ClippedTargetMass"] = b.mean(b.sum(probs * b.to_float(is_clipped), -1))
    metrics["MinTarget"], metrics["MaxTarget"] = b.min(means), b.max(means)
    metrics["MaxAbsReward"] = b.max(b.abs(batch.rewards))


def find_misfit(metrics: Mapping[str, float], atoms: np.ndarray) -> Misfit | None:
    """Judge the atoms' range by an epoch's metrics. None means that it fits."""
    low, high, gap = float(atoms[0]), float(atoms[-1]), float(atoms[1] - atoms[0])
    least, most, clipped = metrics["MinTarget"], metrics["MaxTarget"], metrics["ClippedTargetMass"]
    facts = (
        f"Its atoms go from v_min={low:g} to v_max={high:g}, and its targets from {least:.3g} to "
        f"{most:.3g}."
    )
    overshoot = max(low - least, most - high) / (high - low)
    if clipped > _MOST_CLIPPED_MASS or overshoot > _MOST_OVERSHOOT:
        return Misfit(
            f"clips {clipped:.1%} of its targets' probability, and cannot tell the returns beyond "
            f"its atoms apart. {facts} Widen v_min and v_max to cover the discounted returns with "
            "a margin, lower reward_scale, or use qrdqn, which needs no range.",
            is_certain=metrics["MaxAbsReward"] > high - low + gap,
        )
    if metrics["MaxAbsReward"] and max(-least, most) < _FEWEST_GAPS * gap:
        return Misfit(
            f"uses only a sliver of its atoms, which are {gap:.3g} apart. {facts} Unless larger "
            "rewards are still to be found, narrow v_min and v_max to the discounted returns, or "
            "use qrdqn, which needs no range.",
            is_certain=False,
        )
    return None
