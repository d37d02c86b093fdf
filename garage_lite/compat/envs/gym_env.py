"""garage's interface for a Gymnasium or gym env."""

from typing import Any

from garage_lite.compat._environment import EnvStep
from garage_lite.compat.envs._adapter import AdaptedEnvironment
from garage_lite.compat.envs._gym_facade import GymFacade
from garage_lite.core.protocols import Action, EnvSource


class GymEnv(GymFacade, AdaptedEnvironment):
    """Wraps a Gymnasium env or an old gym env, or makes one from its id.

    A step at the time limit is a `TIMEOUT`, even if the env says that it is done.

    Args:
        is_image: Whether observations are pixels, which networks then divide by 255.
        max_episode_length: By default the env's own limit, which applies in any case.
    """

    def __init__(
        self, env: EnvSource, is_image: bool = False, max_episode_length: float | None = None
    ) -> None:
        super().__init__(env, is_image, max_episode_length)

    def step(self, action: Action) -> EnvStep:
        step = super().step(action)
        if self._drawing.is_showing:
            self._drawing.show(self._env.env)
        return step

    def render(self, mode: str) -> Any:
        """Draw once, in any of `render_modes`, whatever mode the env was made with."""
        self._validate_render_mode(mode)
        return self._drawing.render(self._env.env, mode)

    def visualize(self) -> None:
        """Show every step in a window from now on. If that cannot be done, it warns."""
        self._drawing.start_showing(self._env.env, has_state=self._env._was_reset)
