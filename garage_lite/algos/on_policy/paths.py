"""Cuts a `StepBatch` into paths, for a baseline with `fit(paths)` and `predict(path)`."""

import numpy as np

from garage_lite.core import ConfigError, StepBatch, tree
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.tree import Tree


class Paths:
    """A batch as paths. Each path is the consecutive steps of one episode in one env."""

    def __init__(self, steps: StepBatch) -> None:
        self._steps = steps
        self._places: list[tuple[slice, int]] = []
        for env, ends in enumerate(steps.ends.T):
            stops = [*(np.flatnonzero(ends[:-1]) + 1).tolist(), len(ends)]
            starts = [0, *stops[:-1]]
            self._places += [(slice(*span), env) for span in zip(starts, stops, strict=True)]

    def predict(self, baseline: FittedBaseline) -> tuple[np.ndarray, np.ndarray]:
        """The value of each step's observation, and that of its next observation."""
        steps = self._steps
        values, next_values = np.empty(steps.rewards.shape), np.empty(steps.rewards.shape)
        next_observations = steps.next_observations
        for place in self._places:
            rows, env = place
            last = tree.index(next_observations, (slice(rows.stop - 1, rows.stop), env))
            path = {
                "observations": tree.concatenate([tree.index(steps.observations, place), last]),
                "timesteps": steps.timesteps[rows.start, env]
                + np.arange(rows.stop - rows.start + 1),
                "rewards": np.append(steps.rewards[place], 0.0),
            }
            predictions = predict_path(baseline, path)
            values[place], next_values[place] = predictions[:-1], predictions[1:]
        return values, next_values

    def with_returns(self, returns: np.ndarray) -> list[dict[str, Tree]]:
        """The paths for `baseline.fit`. `returns` has the shape (time, env)."""
        steps = self._steps
        columns = {
            "observations": steps.observations,
            "actions": steps.actions,
            "rewards": steps.rewards,
            "timesteps": steps.timesteps,
            "returns": returns,
        }
        return [tree.index(columns, place) for place in self._places]


def predict_path(baseline: FittedBaseline, path: dict[str, Tree]) -> np.ndarray:
    values, n_steps = np.ravel(baseline.predict(path)), len(path["rewards"])
    if len(values) != n_steps:
        raise ConfigError(
            f"{type(baseline).__name__}.predict gave {len(values)} values for {n_steps} "
            "observations. It must give one for each."
        )
    return values
