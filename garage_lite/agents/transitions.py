"""Turns what a user's loop hands over into the batches that algorithms take."""

from typing import Any

import numpy as np

from garage_lite.core import ConfigError, EnvSpec, NonFiniteError, Stateful, StepBatch, tree
from garage_lite.core.tree import Tree
from garage_lite.spaces.nested import map_spaces


class TransitionReader(Stateful):
    """Checks each transition, and follows where each worker is in its episode."""

    state_fields = ("_timesteps", "_expected", "_sampled")

    def __init__(self, spec: EnvSpec, n_workers: int) -> None:
        self._spec, self._n_workers = spec, n_workers
        self._timesteps = np.zeros(n_workers, np.int64)
        self._expected = spec.observation_space.zeros(n_workers)
        self._sampled: Tree = None

    def observations(self, value: Any, name: str = "obs") -> Tree:
        space = self._spec.observation_space
        return self._cast(space, self._batch(name, space, value))

    def remember(self, sampled: Tree) -> None:
        """An on-policy learner needs the action as it was drawn, and the user sees it clipped."""
        self._sampled = sampled

    def for_env(self, sampled: Tree) -> Any:
        actions = self._in_space(sampled)
        return tree.index(actions, 0) if self._n_workers == 1 else actions

    def read(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, done: Any, truncated: Any
    ) -> StepBatch:
        """One row of steps. A refused transition changes nothing."""
        row = {
            "observations": self.observations(obs),
            "actions": self._as_sampled(self._batch("action", self._spec.action_space, action)),
            "rewards": self._scalars("reward", reward, np.float64),
            "next_observations": self.observations(next_obs, "next_obs"),
            "terminals": self._scalars("done", done, bool),
            "timeouts": self._scalars("truncated", truncated, bool),
        }
        self._check_finite("reward", row["rewards"])
        # An observation that is not the last one's successor means that the user has reset the env.
        row["timesteps"] = self._timesteps * _same_rows(row["observations"], self._expected)
        self._timesteps = (row["timesteps"] + 1) * ~(row["terminals"] | row["timeouts"])
        self._expected, self._sampled = row["next_observations"], None
        return StepBatch.from_transitions(**tree.index(row, np.newaxis))

    def _batch(self, name: str, space: Any, value: Any) -> Tree:
        hint = f"With num_workers={self._n_workers}, pass one for each worker."
        try:
            batch = space.batch([value] if self._n_workers == 1 else value)
        except ValueError as error:
            raise ConfigError(
                f"Bad {name}: {error} {hint * (self._n_workers > 1)}".strip()
            ) from None
        if tree.length(batch) != self._n_workers:
            raise ConfigError(f"{name} has {tree.length(batch)} rows. {hint}")
        for path, values in tree.named_leaves(batch, name):
            self._check_finite(path, values)
        return batch

    def _scalars(self, name: str, value: Any, dtype: Any) -> np.ndarray:
        values = np.array(value, dtype).ravel()
        if name == "truncated" and value is False:
            return np.zeros(self._n_workers, bool)
        if len(values) != self._n_workers:
            raise ConfigError(
                f"{name} has {len(values)} values, but num_workers is {self._n_workers}."
            )
        return values

    def _check_finite(self, name: str, values: np.ndarray) -> None:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            worker = int(np.argwhere(~np.isfinite(values))[0, 0])
            raise NonFiniteError(
                f"The {name} of worker {worker} is NaN or infinite at step "
                f"{self._timesteps[worker] + 1} of its episode. The agent has not taken it in."
            )

    def _as_sampled(self, actions: Tree) -> Tree:
        if self._sampled is None:
            return tree.copy(actions)
        is_ours = _same_rows(self._in_space(actions), self._in_space(self._sampled))
        return tree.map_leaves(
            lambda given, drawn: np.where(is_ours, drawn.T, given.T).T, actions, self._sampled
        )

    def _in_space(self, actions: Tree) -> Tree:
        space = self._spec.action_space
        return self._cast(space, space.clip(actions))

    @staticmethod
    def _cast(space: Any, batch: Tree) -> Tree:
        """A copy in the space's dtypes."""
        return tree.map_leaves(np.ndarray.astype, batch, map_spaces(lambda leaf: leaf.dtype, space))


def _same_rows(first: Tree, second: Tree) -> np.ndarray:
    rows = tree.map_leaves(lambda a, b: (a == b).reshape(len(a), -1).all(axis=1), first, second)
    return np.logical_and.reduce(tree.leaves(rows))
