"""What `GymEnv` and its older form `GarageEnv` share."""

from typing import Any

from garage_lite.compat._environment import unwrapped
from garage_lite.compat._facade import Facade
from garage_lite.compat._subclasses import is_library_code
from garage_lite.compat.envs._adapter import Adapted, TimeoutFirst, whole_limit
from garage_lite.core.errors import ConfigError, warn_caller
from garage_lite.core.protocols import Action, Env, EnvSource
from garage_lite.envs import chain, registry
from garage_lite.envs.drawing import Drawing, render_modes
from garage_lite.envs.protocol import StepValues


class GymAdapter(TimeoutFirst):
    """Adds garage's two flags for a timeout to each info."""

    def step_values(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = super().step_values(action)
        info = {**info, "TimeLimit.truncated": timeout, "GymEnv.TimeLimitTerminated": timeout}
        return observation, reward, terminal, timeout, info

    def _description(self) -> dict[str, Any]:
        """Describe it as the core's equivalent `GymEnv`, which tools can then make from its id."""
        limit = None if self.max_episode_length is None else self._limit
        return {**super()._description(), "class": "GymEnv", "max_episode_length": limit}

    def _make_env(self) -> Env:
        """An id keeps its registered limit, which `max_episode_length` can only shorten."""
        if isinstance(self.env_or_id, str):
            return registry.make(self.env_or_id)
        return super()._make_env()


class GymFacade(Adapted, Facade):
    """Wraps a Gymnasium or gym env. Public attributes that it lacks come from that env."""

    def __init__(self, env: EnvSource, is_image: bool, max_episode_length: float | None) -> None:
        if not (isinstance(env, str) or chain.is_env(env) or callable(env)):
            raise ConfigError(f"{type(self).__name__} can take envs and their ids, not {env!r}.")
        super().__init__(GymAdapter(env, is_image, whole_limit(max_episode_length)))
        self._drawing = Drawing()
        own_limit = chain.time_limit(self._env.env)
        if own_limit and own_limit < (self.spec.max_episode_length or 0):
            warn_caller(
                f"max_episode_length is {max_episode_length}, but the env ends its episodes after "
                f"{own_limit} steps. For longer ones, pass "
                f"gymnasium.make(id, max_episode_steps={max_episode_length})."
            )

    def to_core(self) -> Env:
        """The adapter. A user's subclass gives itself, so that samplers run its code."""
        return self._env if is_library_code(type(self)) else self

    @property
    def unwrapped(self) -> Any:
        """The env inside all the wrappers."""
        return unwrapped(self._env.env)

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
