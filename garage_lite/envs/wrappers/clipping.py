"""Wrappers that clip actions or rewards."""

import numpy as np

from garage_lite.core.protocols import Action
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.wrappers.base import ScoreKeeper, Wrapper


class ClipAction(Wrapper):
    """Clips actions to the bounds of the action space, which stays as it is."""

    def _set_up(self) -> None:
        self._box(self.action_space, "actions")

    def _step(self, action: Action) -> StepValues:
        return self._step_inner(self.action_space.clip(action))


class ClipReward(ScoreKeeper):
    """Replaces each reward by its sign. Reported returns stay unclipped."""

    def _step(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        if reward and np.isfinite(reward):  # Pass NaN and infinity on, for the sampler to report.
            reward = 1.0 if reward > 0 else -1.0
        return observation, reward, terminal, timeout, info
