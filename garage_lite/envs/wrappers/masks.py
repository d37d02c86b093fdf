"""Action masks from the info."""

from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.wrappers.base import Wrapper


class ObserveActionMask(Wrapper):
    """Moves `info["action_mask"]` into the observation, where policies and buffers find it.

    The observation becomes `{"observation": ..., "action_mask": ...}`. For `MultiDiscrete`
    actions, the masks of all entries are joined in a row.
    """

    def _set_up(self) -> None:
        if not isinstance(self.action_space, spaces.Discrete | spaces.MultiDiscrete):
            raise ConfigError(
                f"An action mask needs Discrete or MultiDiscrete actions, not {self.action_space}."
            )
        self._size = self.action_space.flat_dim
        mask_space = spaces.MultiBinary(self._size)
        self.observation_space = spaces.Dict(
            {"observation": self.observation_space, ACTION_MASK: mask_space}
        )

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Any, Info]:
        observation, info = self._reset_inner(seed, options)
        return self._join(observation, info, is_needed=True), info

    def _step(self, action: Any) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        return (
            self._join(observation, info, is_needed=not terminal),
            reward,
            terminal,
            timeout,
            info,
        )

    def _join(self, observation: Any, info: Info, *, is_needed: bool) -> dict[str, Any]:
        given = info.get(ACTION_MASK, () if is_needed else np.ones(self._size))
        mask = np.concatenate([np.zeros(0), *map(np.ravel, tree.leaves(given))])
        if mask.shape != (self._size,):
            raise EnvError(
                f"info[{ACTION_MASK!r}] must have {self._size} entries at every reset and step, "
                f"but has {mask.size}."
            )
        return {"observation": observation, ACTION_MASK: (mask != 0).astype(np.int8)}
