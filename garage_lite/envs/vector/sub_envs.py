"""Calls functions on the envs inside a vector env."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from garage_lite.core import ConfigError, State, StateError
from garage_lite.envs.vector.sub_env import SubEnv

_T = TypeVar("_T")


class SubEnvs:
    """The envs inside a vector env. This base class serves a vector env that has none."""

    def __init__(self, vector_env: VectorEnv) -> None:
        self.vector_env: Any = vector_env

    def each(self, function: Callable[..., _T], *args: object) -> list[_T]:
        """Call `function(sub_env, *args)` for each env, and return the results."""
        return self.each_with(function, [args] * self.vector_env.num_envs)

    def each_with(self, function: Callable[..., _T], rows: Sequence[Sequence[object]]) -> list[_T]:
        """As `each`, with a row of arguments for each env."""
        return []

    def run(self, function: Callable[..., _T], *args: object) -> _T:
        """Call a function that steps or resets the vector env."""
        return function(*args)

    def before_reset(self, seeds: Sequence[int], is_resetting: np.ndarray) -> None:
        """Prepare for a reset of all envs. `is_resetting` marks those with a reset pending."""

    def get_state(self) -> list[State]:
        return self.each(SubEnv.get_state)

    def set_state(self, states: Sequence[State], is_resetting: np.ndarray) -> None:
        self.each_with(SubEnv.set_state, [(state,) for state in states])

    def before_close(self) -> None:
        """Make sure that the vector env's `close` will return."""


class LocalSubEnvs(SubEnvs):
    """The envs of a `SyncVectorEnv`, which run in this process."""

    def __init__(self, vector_env: SyncVectorEnv) -> None:
        super().__init__(vector_env)
        self._members: list[SubEnv] = []
        self._envs: list[object] = []

    def each_with(self, function: Callable[..., _T], rows: Sequence[Sequence[object]]) -> list[_T]:
        members = self._current_members()
        try:
            return [function(member, *row) for member, row in zip(members, rows, strict=True)]
        finally:
            for member in members:
                member.read_methods()

    def run(self, function: Callable[..., _T], *args: object) -> _T:
        members = self._current_members()
        for member in members:
            member.attach()
        try:
            return function(*args)
        finally:
            for member in members:
                member.detach()

    def _current_members(self) -> list[SubEnv]:
        """A `SubEnv` for each env. The list is checked each time, since a user may swap an env."""
        envs = self.vector_env.envs
        if envs != self._envs:
            known = {id(member.env): member for member in self._members}
            makers = dict(zip(map(id, envs), self.vector_env.env_fns, strict=False))
            if len(makers) < len(envs):
                raise ConfigError(
                    "The vector env holds the same env twice: have each function make a new one."
                )
            self._members = [known.get(id(env)) or SubEnv(env, makers[id(env)]) for env in envs]
            self._envs = list(envs)
        return self._members


class UnreachableSubEnvs(SubEnvs):
    """The envs of an `AsyncVectorEnv` with a user's `worker`, which may not obey our calls."""

    def get_state(self) -> list[State]:
        raise StateError("An AsyncVectorEnv with a `worker` of your own cannot give its state.")
