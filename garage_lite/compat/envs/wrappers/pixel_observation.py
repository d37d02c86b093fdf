"""Pictures of an env in place of its observations."""

from dataclasses import field

import numpy as np

from garage_lite.core import ConfigError, configurable
from garage_lite.core.protocols import Action, Observation
from garage_lite.envs.drawing import Drawing, render_modes
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.wrappers.base import Wrapper
from garage_lite.spaces import Box


@configurable
class PixelObservationWrapper(Wrapper):
    """Observes what the env draws in the mode "rgb_array", whatever mode it was made with.

    Args:
        headless: Has no effect, since this never opens a window.
    """

    headless: bool = field(default=True, kw_only=False)

    def _set_up(self) -> None:
        self._box(self.observation_space, "observations")
        modes = render_modes(self.env)
        if "rgb_array" not in modes:
            raise ConfigError(
                f"PixelObservationWrapper needs an env that renders as 'rgb_array', not {modes}."
            )
        self._drawing = Drawing()
        try:
            picture = self._picture()
        except Exception:  # Most envs have nothing to draw before their first reset.
            picture = self._reset(None, None)[0]
        self.observation_space = Box(0, 255, picture.shape, np.uint8, image_format="NHWC")

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        _, info = self._reset_inner(seed, options)
        return self._picture(), info

    def _step(self, action: Action) -> StepValues:
        _, reward, terminal, timeout, info = self._step_inner(action)
        return self._picture(), reward, terminal, timeout, info

    def _picture(self) -> np.ndarray:
        return np.array(self._drawing.render(self.env, "rgb_array"), np.uint8)
