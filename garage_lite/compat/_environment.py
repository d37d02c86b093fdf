"""garage's interface of an env: its spec, its steps, and the bases of envs and wrappers."""

import abc
import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, Self

from garage_lite import core, spaces
from garage_lite.core.protocols import Action, Env, Info, Observation, SpaceLike


class StepType(enum.IntEnum):
    """Where a step lies in its episode. Each member equals the core's of the same name."""

    FIRST = 0
    MID = 1
    TERMINAL = 2
    TIMEOUT = 3

    @classmethod
    def get_step_type(
        cls, step_cnt: int, max_episode_length: float | None, done: bool
    ) -> "StepType":
        """The type of step number `step_cnt`, counted from 1.

        A step at the time limit is a `TIMEOUT`, even if it is `done`.
        """
        if max_episode_length is not None and step_cnt >= max_episode_length:
            return cls.TIMEOUT
        if done:
            return cls.TERMINAL
        if step_cnt < 1:
            raise ValueError(
                f"step_cnt is {step_cnt}, but the first step after reset() has the number 1."
            )
        return cls.MID if step_cnt > 1 else cls.FIRST


@dataclasses.dataclass(frozen=True)
class InOutSpec:
    """The spaces that a network or an encoder maps from and to."""

    input_space: Any
    output_space: Any


class EnvSpec(core.EnvSpec, InOutSpec):
    """An env's spaces and time limit. An infinite limit is kept as None.

    As an `InOutSpec`, its input space is the action space and its output the observation space.

    Args:
        max_path_length: The older name of `max_episode_length`.
    """

    def __init__(
        self,
        observation_space: SpaceLike,
        action_space: SpaceLike,
        max_episode_length: float | None = None,
        max_path_length: float | None = None,
    ) -> None:
        limits = {max_episode_length, max_path_length} - {None}
        if len(limits) > 1:
            raise core.ConfigError(
                f"max_episode_length={max_episode_length} and max_path_length={max_path_length} "
                "are two names of one limit: give one of them."
            )
        super().__init__(observation_space, action_space, limits.pop() if limits else None)

    @classmethod
    def from_core(cls, spec: core.EnvSpec) -> Self:
        """An equal spec of this class."""
        if isinstance(spec, cls):
            return spec
        return cls(spec.observation_space, spec.action_space, spec.max_episode_length)

    def arguments(self) -> dict[str, Any]:
        """The arguments of the core's `EnvSpec`, so that specs of both classes compare equal."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(core.EnvSpec)}

    @property
    def input_space(self) -> spaces.Space:
        return self.action_space

    @property
    def output_space(self) -> spaces.Space:
        return self.observation_space

    @property
    def max_path_length(self) -> int | None:
        return self.max_episode_length


class EnvStep(core.EnvStep):
    """The result of one action. `observation` is the one after it.

    Unlike the core's class it is not frozen, because garage's wrappers assign to its fields.
    """

    __setattr__ = object.__setattr__

    def __init__(
        self,
        env_spec: core.EnvSpec,
        action: Action,
        reward: float,
        observation: Observation,
        env_info: Info,
        step_type: StepType,
    ) -> None:
        # The annotations tell type checkers that these fields can be assigned.
        self.env_spec: core.EnvSpec = env_spec
        self.action: Action = action
        self.reward: float = reward
        self.observation: Observation = observation
        self.env_info: Info = env_info
        self.step_type: StepType = step_type  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, core.EnvStep) and core.tree.equal(vars(self), vars(other))

    __hash__ = None  # type: ignore[assignment]


class Environment(abc.ABC):
    """The base of envs in garage's style, whose `step` gives an `EnvStep`.

    Nothing closes it for you: call `close` if it holds a window or a process.
    """

    @property
    @abc.abstractmethod
    def action_space(self) -> Any:
        """The actions that `step` takes."""

    @property
    @abc.abstractmethod
    def observation_space(self) -> Any:
        """The observations that `reset` and `step` give."""

    @property
    @abc.abstractmethod
    def spec(self) -> EnvSpec:
        """Both spaces and the time limit."""

    @property
    @abc.abstractmethod
    def render_modes(self) -> Sequence[str]:
        """The modes that `render` takes."""

    @abc.abstractmethod
    def reset(self) -> tuple[Observation, Info]:
        """Start an episode. Returns its first observation, and an info about all of it."""

    @abc.abstractmethod
    def step(self, action: Action) -> EnvStep:
        """Take one action."""

    @abc.abstractmethod
    def render(self, mode: str) -> Any:
        """Draw the present state once."""

    @abc.abstractmethod
    def visualize(self) -> None:
        """Show every step from now on."""

    @abc.abstractmethod
    def close(self) -> None:
        """Free what the env holds."""

    def _validate_render_mode(self, mode: str) -> None:
        """Users' envs call this from `render`."""
        modes = self.render_modes
        if mode not in modes:
            raise ValueError(
                f"{type(self).__name__} cannot render in the mode {mode!r}: choose from {modes}."
            )


class Wrapper(Environment):
    """Behaves as the env in `self._env`, except where a subclass overrides it."""

    def __init__(self, env: Environment) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        # Copying and unpickling look for private names before there is an `_env`.
        if not name.startswith("_"):
            return getattr(self._env, name)
        raise AttributeError(
            f"{type(self).__name__} has no attribute {name!r}, and a wrapper does not look for "
            "private names in the env that it wraps."
        )

    @property
    def unwrapped(self) -> Any:
        """The env inside all the wrappers."""
        return unwrapped(self._env)

    @property
    def spec(self) -> EnvSpec:
        return self._env.spec

    @property
    def observation_space(self) -> Any:
        return self._env.observation_space

    @property
    def action_space(self) -> Any:
        return self._env.action_space

    @property
    def render_modes(self) -> Sequence[str]:
        return self._env.render_modes

    def reset(self) -> tuple[Observation, Info]:
        return self._env.reset()

    def step(self, action: Action) -> EnvStep:
        return self._env.step(action)

    def render(self, mode: str) -> Any:
        return self._env.render(mode)

    def visualize(self) -> None:
        self._env.visualize()

    def close(self) -> None:
        self._env.close()


def unwrapped(env: Env) -> Any:
    """The env inside all of its wrappers. garage's own envs have no `unwrapped` attribute."""
    return getattr(env, "unwrapped", env)
