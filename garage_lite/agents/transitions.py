"""Turns what a user's loop hands over into the batches that algorithms take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from garage_lite.core import (
    ConfigError,
    EnvSpec,
    NonFiniteError,
    State,
    StateError,
    Stateful,
    StepBatch,
    tree,
)
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.tree import Tree
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.sampler.infos import InfoChoice, stack_infos
from garage_lite.spaces.base import Space, to_array
from garage_lite.spaces.nested import map_spaces


class TransitionReader(Stateful):
    """Checks each transition, and follows where each worker is in its episode."""

    state_fields = ("_timesteps", "_expected", "_sampled")

    def __init__(self, spec: EnvSpec, n_workers: int) -> None:
        self._spec, self._n_workers = spec, n_workers
        self._timesteps = np.zeros(n_workers, np.int64)
        self._expected = spec.observation_space.zeros(n_workers)
        self._sampled: Tree = None
        self._check = ObservationCheck(spec.observation_space, spec.action_space)

    def set_state(self, state: State) -> None:
        if (n_stored := len(state["timesteps"])) != self._n_workers:
            raise StateError(
                f"The stored buffer is that of num_workers={n_stored}, not {self._n_workers}. "
                "To go on without it, set the state's buffer to None."
            )
        super().set_state(state)

    def observations(
        self, value: Observation, name: str = "obs", needs_action: bool | np.ndarray = True
    ) -> tuple[Tree, bool]:
        """The checked observations as a batch, and whether they were given as a batch."""
        space = self._spec.observation_space
        batch, has_rows = self._batch(name, space, value)
        self._check(batch, f"The argument {name}", (self._n_workers,), needs_action)
        batch = self._cast(space, batch)
        self._check_finite(name, batch)
        return batch, has_rows

    def remember(self, sampled: Tree) -> None:
        """Keep the actions as sampled. Users get them clipped, but on-policy losses need these."""
        self._sampled = sampled

    def in_space(self, actions: Tree) -> Tree:
        space = self._spec.action_space
        return self._cast(space, space.clip(actions))

    def read(
        self,
        obs: Observation,
        action: Action,
        reward: object,
        next_obs: Observation,
        done: object,
        truncated: object,
    ) -> StepBatch:
        """Make a batch of one step for each worker. If it raises an error, nothing has changed."""
        actions, _ = self._batch("action", self._spec.action_space, action)
        self._check_finite("action", actions)
        terminals = self._numbers("done", done).astype(bool)
        timeouts = self._numbers("truncated", truncated, may_be_one=True).astype(bool)
        goes_on = ~(terminals | timeouts)
        row = {
            "observations": self.observations(obs)[0],
            "actions": self._as_sampled(actions),
            "rewards": self._numbers("reward", reward).astype(np.float64),
            "next_observations": self.observations(next_obs, "next_obs", goes_on)[0],
            "terminals": terminals,
            "timeouts": timeouts,
        }
        self._check_finite("reward", row["rewards"])
        # An observation that is not the last one's successor means that the user has reset the env.
        is_continued = _same_rows(row["observations"], self._expected)
        row["timesteps"] = np.where(is_continued, self._timesteps, 0)
        self._timesteps = np.where(goes_on, row["timesteps"] + 1, 0)
        self._expected, self._sampled = row["next_observations"], None
        return StepBatch.from_transitions(**tree.index(row, np.newaxis))

    def infos(self, info: object, choice: InfoChoice) -> dict[str, np.ndarray]:
        """The chosen entries, as the `env_infos` of one row of steps."""
        if not choice:
            return {}
        infos: Sequence[Any] = info if isinstance(info, list | tuple) else [info]
        if len(infos) != self._n_workers or not all(isinstance(each, Mapping) for each in infos):
            raise ConfigError(
                f"Bad info: with num_workers={self._n_workers}, pass a list with a dict for each."
            )
        return {key: array[None] for key, array in stack_infos(infos, choice).items()}

    def _batch(self, name: str, space: Space, value: object) -> tuple[Tree, bool]:
        """The value as a batch, and whether it was one already. One worker may give either form."""
        n_workers, problem = self._n_workers, None
        for has_rows in (False, True) if n_workers == 1 else (True,):
            try:
                batch = space.batch(value if has_rows else [value])
            except (ValueError, TypeError, LookupError) as error:
                problem = problem or str(error)
                continue
            if tree.length(batch) == n_workers:
                return batch, has_rows
            problem = f"It has {tree.length(batch)} rows." if n_workers > 1 else problem
        hint = f" With num_workers={n_workers}, pass one for each worker." if n_workers > 1 else ""
        raise ConfigError(f"Bad {name}: {problem}{hint}")

    def _numbers(self, name: str, value: object, may_be_one: bool = False) -> np.ndarray:
        """A number for each worker. With `may_be_one`, a single number counts for all of them."""
        values = to_array(value)
        if values.dtype.kind not in "biuf":
            raise ConfigError(f"{name} must be a number or a flag for each worker, not {value!r}.")
        if may_be_one and not values.ndim:
            return np.full(self._n_workers, values)
        if values.size != self._n_workers:
            raise ConfigError(
                f"{name} has {values.size} values, but num_workers is {self._n_workers}."
            )
        return values.ravel()

    def _check_finite(self, name: str, batch: Tree) -> None:
        for path, values in tree.named_leaves(batch, name):
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                worker = int(np.argwhere(~np.isfinite(values))[0, 0])
                raise NonFiniteError(
                    f"The {path} of worker {worker} is NaN or infinite at step "
                    f"{self._timesteps[worker] + 1} of its episode. The agent has not taken it in."
                )

    def _as_sampled(self, actions: Tree) -> Tree:
        """Put the unclipped action back wherever the user took the one that `act` gave."""
        if self._sampled is None:
            return tree.copy(actions)
        is_ours = _same_rows(self.in_space(actions), self.in_space(self._sampled))
        return tree.map_leaves(
            lambda given, drawn: np.where(is_ours, drawn.T, given.T).T, actions, self._sampled
        )

    @staticmethod
    def _cast(space: Space, batch: Tree) -> Tree:
        """A copy in the space's dtypes."""
        return tree.map_leaves(np.ndarray.astype, batch, map_spaces(lambda leaf: leaf.dtype, space))


def _same_rows(first: Tree, second: Tree) -> np.ndarray:
    rows = tree.map_leaves(lambda a, b: (a == b).all(axis=tuple(range(1, a.ndim))), first, second)
    return np.logical_and.reduce(tree.leaves(rows))
