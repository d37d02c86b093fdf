"""Observation statistics in float64, beside the float32 variables that a network reads."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from garage_lite.core import State, Tensor
from garage_lite.functional import RunningMeanStd

if TYPE_CHECKING:
    from garage_lite.components.component import Component


class ExactStatistics:
    """The running mean and variance of one array of the observation, in float64.

    In float32, the change that one more observation makes to a mean is soon lost in rounding. So
    the sums are kept here, and rounded into the owner's variables after each update. If a user
    overwrites one of those variables, the statistics continue from the new value.

    Args:
        names: The names of the owner's variables for the mean, standard deviation and count.
    """

    def __init__(self, owner: "Component", names: Sequence[str], shape: tuple[int, ...]) -> None:
        self._owner = owner
        self._names = names
        self._running = RunningMeanStd(shape)

    def update(self, values: Tensor) -> None:
        running, b = self._running, self._owner.backend
        running.mean, running.var, running.count = self._present()
        running.update(values)
        for name, value in zip(self._names, self._rounded(), strict=True):
            b.assign(getattr(self._owner, name), value)

    def to_state(self) -> State:
        mean, var, count = self._present()
        return {"mean": mean.copy(), "var": var.copy(), "count": count}

    def load(self, state: State | None) -> None:
        """Take what `to_state` gave. With None, continue from the float32 variables."""
        running = self._running = RunningMeanStd(self._running.shape)
        if state is not None:
            running.mean, running.var = (np.array(state[k], np.float64) for k in ("mean", "var"))
            running.count = int(state["count"])

    def _rounded(self) -> list[np.ndarray]:
        running = self._running
        return [np.asarray(x, np.float32) for x in (running.mean, running.std, running.count)]

    def _present(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The mean, variance and count. Each is exact, unless its variable was overwritten."""
        owner, running = self._owner, self._running
        held = owner.backend.read([getattr(owner, name) for name in self._names])
        mean, std, count = held
        same = [a.tobytes() == b.tobytes() for a, b in zip(held, self._rounded(), strict=True)]
        return (
            running.mean if same[0] else mean.astype(np.float64),
            running.var if same[1] else np.square(std, dtype=np.float64),
            running.count if same[2] else int(count),
        )


def find_statistics(
    root: "Component", variables: Mapping[str, Tensor]
) -> dict[str, ExactStatistics]:
    """The statistics of a component and of those inside it, by the full name of each one's mean.

    Args:
        variables: The component's `named_variables()`.
    """
    found = dict(root._exact_statistics)
    inner_means = {id(v): n for n, v in variables.items() if "." in n and n.endswith("obs_mean")}
    if not inner_means:
        return found
    waiting = root._child_modules(root)
    seen = {id(root)}
    while waiting:
        module = waiting.pop()
        if id(module) in seen:
            continue
        seen.add(id(module))
        waiting += root._child_modules(module)
        # The walk also passes through users' modules, which have no statistics.
        for name, statistics in vars(module).get("_exact_statistics", {}).items():
            if full_name := inner_means.get(id(getattr(module, name))):
                found[full_name] = statistics
    return found
