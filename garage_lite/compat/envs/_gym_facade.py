"""What `GymEnv` and its older form `GarageEnv` share."""

from typing import Any

from garage_lite.compat._facade import Facade
from garage_lite.compat.envs._adapter import Adapted, Limit, TimeoutFirst
from garage_lite.core.errors import ConfigError, warn_caller
from garage_lite.envs import chain, registry
from garage_lite.envs.drawing import Drawing, render_modes
from garage_lite.envs.protocol import StepValues


class GymAdapter(TimeoutFirst):
    """Adds garage's two flags for a timeout to each info."""

    def step_values(self, action: Any) -> StepValues:
        observation, reward, terminal, timeout, info = super().step_values(action)
        info = {**info, "TimeLimit.truncated": timeout, "GymEnv.TimeLimitTerminated": timeout}
        return observation, reward, terminal, timeout, info

    def _description(self) -> dict[str, Any]:
        """As the core's `GymEnv` that has the same episodes, which tools can make from an id."""
        limit = self.max_episode_length and self._limit
        return {**super()._description(), "class": "GymEnv", "max_episode_length": limit}

    def _make_env(self) -> Any:
        """An id keeps its registered limit, which `max_episode_length` can only shorten."""
        is_id = isinstance(self.env_or_id, str)
        return registry.make(self.env_or_id) if is_id else super()._make_env()


class GymFacade(Adapted, Facade):
    """Public attributes that it lacks come from the env that it wraps."""

    def __init__(self, env: Any, is_image: bool, max_episode_length: Limit) -> None:
        if not (isinstance(env, str) or chain.is_env(env) or callable(env)):
            raise ConfigError(f"{type(self).__name__} can take envs and their ids, not {env!r}.")
        super().__init__(GymAdapter(env, is_image, max_episode_length))
        self._drawing = Drawing()
        own_limit = chain.time_limit(self._env.env)
        if own_limit and own_limit < (self.spec.max_episode_length or 0):
            warn_caller(
                f"max_episode_length is {max_episode_length}, but the env ends its episodes after "
                f"{own_limit} steps. For longer ones, pass "
                f"gymnasium.make(id, max_episode_steps={max_episode_length})."
            )

    def to_core(self) -> Any:
        """The adapter, unless a user's subclass may add something to it."""
        is_ours = type(self).__module__.startswith("garage_lite.")
        return self._env if is_ours else self

    @property
    def unwrapped(self) -> Any:
        """The env inside all the wrappers."""
        return getattr(self._env.env, "unwrapped", self._env.env)

    @property
    def render_modes(self) -> list[str]:
        """The modes that `render` takes."""
        return render_modes(self._env.env)

    def close(self) -> None:
        self._drawing.close()
        super().close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return chain.find_attribute(self._env.env, name)
