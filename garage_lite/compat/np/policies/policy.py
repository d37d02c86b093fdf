"""The base of every policy in garage's style."""

import abc
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree

#: A flag for each env, which says whether its episode starts anew.
ResetFlags: TypeAlias = Sequence[bool] | np.ndarray


class Policy(abc.ABC):
    """Chooses actions. A subclass that has a spec gives it as `env_spec`."""

    @abc.abstractmethod
    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        """An action, and an info about how it was chosen."""

    @abc.abstractmethod
    def get_actions(self, observations: Tree) -> tuple[Tree, Info]:
        """An action for each observation, and an info whose arrays have a row for each."""

    def reset(self, do_resets: ResetFlags | None = None) -> None:
        """Forget the episodes of the envs that are flagged, or by default of the only env."""
        del do_resets  # A policy without a memory has nothing to forget.

    @property
    def name(self) -> str | None:
        return None

    @property
    def env_spec(self) -> EnvSpec | None:
        return None

    @property
    def observation_space(self) -> spaces.Space:
        return self._known_spec().observation_space

    @property
    def action_space(self) -> spaces.Space:
        return self._known_spec().action_space

    def _known_spec(self) -> EnvSpec:
        spec = self.env_spec
        if spec is None:
            raise AttributeError(
                f"{type(self).__name__} does not know its spaces: give it an env_spec property."
            )
        return spec
