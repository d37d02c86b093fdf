"""A policy that looks its actions up in a table."""

from typing import Any

from garage_lite.compat.np._functions import stack_tensor_dict_list
from garage_lite.compat.np.policies._weightless import WeightlessPolicy


class ScriptedPolicy(WeightlessPolicy):
    """Uses each observation as an index or a key.

    Args:
        scripted_actions: A list or a dict with the action for each observation.
        agent_env_infos: The same, with the info to give.
    """

    def __init__(self, scripted_actions: Any, agent_env_infos: Any = None) -> None:
        self._actions, self._infos = scripted_actions, agent_env_infos

    def get_action(self, observation: Any) -> tuple[Any, dict[str, Any]]:
        return self._actions[observation], self._infos[observation] if self._infos else {}

    def get_actions(self, observations: Any) -> tuple[list[Any], dict[str, Any]]:
        actions, infos = zip(*map(self.get_action, observations), strict=True)
        return list(actions), stack_tensor_dict_list(infos)
