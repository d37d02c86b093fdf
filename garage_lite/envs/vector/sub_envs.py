"""Reaches the envs inside a vector env."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from garage_lite.core import ConfigError, State, StateError
from garage_lite.envs.vector.sub_env import SubEnv


class SubEnvs:
    """The base, which serves a vector env that has no envs of its own inside."""

    def __init__(self, vector_env: VectorEnv) -> None:
        self.vector_env: Any = vector_env

    def each(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """The results of `function(sub_env, *args)`."""
        return self.each_with(function, [args] * self.vector_env.num_envs)

    def each_with(self, function: Callable[..., Any], rows: Sequence[Sequence[Any]]) -> list[Any]:
        """As `each`, with a row of arguments for each env."""
        return []

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function that steps or resets the vector env."""
        return function(*args)

    def before_reset(self, seeds: Sequence[int], is_resetting: np.ndarray) -> None:
        """Prepare for a reset of all envs, of which some were about to reset anyway."""

    def get_state(self) -> list[State]:
        return self.each(SubEnv.get_state)

    def set_state(self, states: Sequence[State], is_resetting: np.ndarray) -> None:
        self.each_with(SubEnv.set_state, [(state,) for state in states])

    def before_close(self) -> None:
        """Make sure that the vector env's `close` will return."""


class LocalSubEnvs(SubEnvs):
    def __init__(self, vector_env: SyncVectorEnv) -> None:
        super().__init__(vector_env)
        self._members: list[SubEnv] = []
        self._envs: list[Any] = []

    def each_with(self, function: Callable[..., Any], rows: Sequence[Sequence[Any]]) -> list[Any]:
        members = self._current_members()
        try:
            return [function(member, *row) for member, row in zip(members, rows, strict=True)]
        finally:
            for member in members:
                member.read_methods()

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        members = self._current_members()
        for member in members:
            member.attach()
        try:
            return function(*args)
        finally:
            for member in members:
                member.detach()

    def _current_members(self) -> list[SubEnv]:
        """A user may put another env in the place of one at any time."""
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
    """Those of an `AsyncVectorEnv` with a `worker` of the user's, which may answer in any way."""

    def get_state(self) -> list[State]:
        raise StateError("An AsyncVectorEnv with a `worker` of your own cannot give its state.")
