"""A policy that plays a list of actions."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from garage_lite.compat._facade import Facade
from garage_lite.compat.np._functions import stack_tensor_dict_list, stack_values
from garage_lite.compat.np.policies._weightless import WeightlessPolicy
from garage_lite.compat.np.policies.policy import ResetFlags
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.np import policies


class FixedPolicy(WeightlessPolicy, Facade):
    """Takes its actions in order, whatever it observes, and starts again in each episode.

    Its own methods follow one episode at a time. A sampler keeps a position for each env.

    Args:
        agent_infos: The info to give with each action.
    """

    def __init__(
        self,
        env_spec: EnvSpec | None,
        scripted_actions: Sequence[Action] | np.ndarray,
        agent_infos: Sequence[Info] | None = None,
    ) -> None:
        self._env_spec = env_spec
        self._actions = scripted_actions
        self._infos = agent_infos
        self._n_taken = 0
        self.core: policies.FixedPolicy | None = None

    @property
    def env_spec(self) -> EnvSpec | None:
        return self._env_spec

    def to_core(self) -> policies.FixedPolicy | Self:
        if self._env_spec is None or not self._acts_as(FixedPolicy):
            return self
        if self.core is None:
            self.core = policies.FixedPolicy(
                self._env_spec, self._actions, agent_infos=self._infos, clip_actions=False
            )
        return self.core

    def reset(self, do_resets: ResetFlags | None = None) -> None:
        if do_resets is not None:
            self._require_one(len(do_resets))
        if do_resets is None or do_resets[0]:
            self._n_taken = 0

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        del observation  # The list alone decides.
        step = self._n_taken
        if step == len(self._actions):
            raise IndexError(
                f"FixedPolicy has used up its {step} actions: give it more, or call reset()."
            )
        self._n_taken = step + 1
        return self._actions[step], {} if self._infos is None else self._infos[step]

    def get_actions(self, observations: Tree) -> tuple[np.ndarray, Info]:
        self._require_one(len(observations))
        actions, infos = zip(*map(self.get_action, observations), strict=True)
        return stack_values(actions), stack_tensor_dict_list(infos)

    def _require_one(self, n_envs: int) -> None:
        if n_envs != 1:
            raise ValueError(
                f"FixedPolicy follows one episode at a time, not {n_envs}. To play in several "
                "envs, give it an env_spec and hand it to a sampler."
            )
