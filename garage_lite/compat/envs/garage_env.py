"""The adapter of garage's releases of 2019 and 2020."""

from typing import Any

from garage_lite.compat.envs._gym_facade import GymFacade
from garage_lite.core import ConfigError
from garage_lite.core.protocols import Action, EnvSource, Observation
from garage_lite.envs.protocol import Info


class GarageEnv(GymFacade):
    """Gives any env a `spec`, and old gym's `reset` and `step`.

    Args:
        env_name: An id. If it is given, the env is made from it.
        is_image: Whether observations are pixels, which networks then divide by 255.
    """

    def __init__(
        self,
        env: EnvSource | None = None,
        env_name: str = "",
        is_image: bool = False,
        max_episode_length: float | None = None,
    ) -> None:
        source = env_name or env
        if source is None or (env_name and env is not None):
            raise ConfigError(f"{type(self).__name__} needs either env or env_name, and not both.")
        super().__init__(source, is_image, max_episode_length)

    @property
    def env(self) -> Any:
        """The env that it wraps."""
        return self._env.env

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Observation:
        """Start an episode. Returns its first observation."""
        if seed is not None:
            self.seed(seed)
        return self._reset_adapter(options)[0]

    def step(self, action: Action) -> tuple[Observation, float, bool, Info]:
        """(observation, reward, done, info). A timeout sets `info["TimeLimit.truncated"]`."""
        observation, reward, terminal, timeout, info = self._env.step_values(action)
        info["GarageEnv.TimeLimitTerminated"] = timeout
        return observation, reward, terminal or timeout, info

    def render(self, mode: str = "human") -> Any:
        """Draw once. If there is no screen for the mode "human", it warns."""
        return self._drawing.render(self.env, mode)
