"""A policy that looks its actions up in a table."""

from collections.abc import Mapping, Sequence

import numpy as np

from garage_lite.compat.np._functions import stack_tensor_dict_list
from garage_lite.compat.np.policies._weightless import WeightlessPolicy
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree


class ScriptedPolicy(WeightlessPolicy):
    """Uses each observation as an index or a key.

    Args:
        scripted_actions: A list or a dict with the action for each observation.
        agent_env_infos: The same, with the info to give.
    """

    def __init__(
        self,
        scripted_actions: Mapping[Observation, Action] | Sequence[Action] | np.ndarray,
        agent_env_infos: Mapping[Observation, Info] | Sequence[Info] | None = None,
    ) -> None:
        self._actions = scripted_actions
        self._infos = agent_env_infos

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        return self._actions[observation], self._infos[observation] if self._infos else {}

    def get_actions(self, observations: Tree) -> tuple[list[Action], Info]:
        actions, infos = zip(*map(self.get_action, observations), strict=True)
        return list(actions), stack_tensor_dict_list(infos)
