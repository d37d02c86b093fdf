"""Action masks that an env gives beside its observation."""

from collections.abc import Mapping

import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvError
from garage_lite.core.action_masks import MaskLayout
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.envs.hidden_masks import MASK_IN_INFO, MASK_METHOD, layer_with_mask_method
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.wrappers.base import Wrapper


class ObserveActionMask(Wrapper):
    """Moves `info["action_mask"]` into the observation, where policies and buffers find it.

    The observation becomes `{"observation": ..., "action_mask": ...}`. If the info has no mask,
    the env's method `action_masks()` gives it, as in sb3-contrib. For `MultiDiscrete` actions, the
    masks of all entries are joined in a row. Each switch of `MultiBinary` actions has two entries:
    whether it may be off, and whether it may be on.
    """

    def _set_up(self) -> None:
        self._layout = MaskLayout(self.action_space)
        self._layer_with_mask = layer_with_mask_method(self.env)
        mask_space = spaces.MultiBinary(self._layout.size)
        self.observation_space = spaces.Dict(
            {"observation": self.observation_space, ACTION_MASK: mask_space}
        )

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        observation, info = self._reset_inner(seed, options)
        return {"observation": observation, ACTION_MASK: self._mask(info, "reset")}, info

    def _step(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        if terminal and ACTION_MASK not in info:  # An env need not give a mask once it has ended.
            mask = np.ones(self._layout.size, np.int8)
        else:
            mask = self._mask(info, "step", needs_action=not (terminal or timeout))
        return {"observation": observation, ACTION_MASK: mask}, reward, terminal, timeout, info

    def _mask(
        self, info: Mapping[str, object], method: str, needs_action: bool = True
    ) -> np.ndarray:
        if ACTION_MASK in info:
            given, name = info[ACTION_MASK], MASK_IN_INFO
        elif self._layer_with_mask is not None:
            given, name = self._layer_with_mask.action_masks(), MASK_METHOD
        else:
            raise EnvError(
                f"{MASK_IN_INFO} must have {self._layout.size} entries at every reset and step, "
                f"but this {method} has 0: give all ones where every action is legal."
            )
        mask = self._layout.read(given, name)
        self._layout.check(mask, name, needs_action)
        return mask
