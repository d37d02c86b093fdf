"""Adds a vector to observations of any space."""

from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError
from garage_lite.core.protocols import Observation
from garage_lite.core.tree import Tree


class ExtraInput:
    """Adds a vector to each observation.

    A flat box of floats grows by the vector, and a Dict gains a key for it. Any other observation
    goes into a new Dict, under the key "observation".

    Attributes:
        space: The space of the joined observations.
    """

    def __init__(self, space: Any, key: str, extra: spaces.Box) -> None:
        self._key, self._is_dict = key, isinstance(space, spaces.Dict)
        self._is_flat = is_flat_box(space)
        if self._is_dict and key in space.spaces:
            raise ConfigError(f"The observations have a {key!r} already: rename it.")
        parts = space.spaces if self._is_dict else {"observation": space}
        self.space = space.concat(extra) if self._is_flat else spaces.Dict({**parts, key: extra})

    def join(self, observation: Observation, extra: np.ndarray) -> Observation:
        if self._is_flat:
            return np.concatenate([observation, extra], dtype=self.space.dtype)
        parts = observation if self._is_dict else {"observation": observation}
        return {**parts, self._key: extra.astype(np.float32)}


def without_extra(space: spaces.Space, joined: Tree) -> Tree:
    """The observations of the original space, from a batch of joined ones."""
    if is_flat_box(space):
        return joined[:, : space.flat_dim]
    if isinstance(space, spaces.Dict):
        return {key: joined[key] for key in space.spaces}
    return joined["observation"]


def is_flat_box(space: object) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f"
