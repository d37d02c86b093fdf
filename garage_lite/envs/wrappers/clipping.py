"""Wrappers that clip actions or rewards."""

from typing import Any

import numpy as np

from garage_lite.envs.protocol import StepValues
from garage_lite.envs.wrappers.base import ScoreKeeper, Wrapper


class ClipAction(Wrapper):
    """Clips actions to the bounds of the action space, which stays as it is."""

    def _set_up(self) -> None:
        self._box(self.action_space, "actions")

    def _step(self, action: Any) -> StepValues:
        return self._step_inner(self.action_space.clip(action))


class ClipReward(ScoreKeeper):
    """Gives the sign of each reward. Reported returns stay unclipped."""

    def _step(self, action: Any) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        if reward and np.isfinite(reward):  # A reward that is not finite must still be noticed.
            reward = 1.0 if reward > 0 else -1.0
        return observation, reward, terminal, timeout, info
