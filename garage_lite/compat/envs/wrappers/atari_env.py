"""Arrays in place of lazily stacked frames."""

import numpy as np

from garage_lite.core.protocols import Action, Observation
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.wrappers.base import Wrapper


class AtariEnv(Wrapper):
    """Turns each observation into an array, for wrappers below that give `LazyFrames`."""

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        frames, info = self._reset_inner(seed, options)
        return np.asarray(frames), info

    def _step(self, action: Action) -> StepValues:
        frames, reward, terminal, timeout, info = self._step_inner(action)
        return np.asarray(frames), reward, terminal, timeout, info
