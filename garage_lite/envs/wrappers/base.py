"""The base classes of wrappers.

A wrapper is written once, for the five values of a Gymnasium step. The base class converts those to
and from the protocol of the wrapped env: Gymnasium's, old gym's or garage's.
"""

import contextlib
from dataclasses import field
from typing import Any, ClassVar, cast

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, EnvSpec, EnvStep, StepType, configurable
from garage_lite.core.protocols import Action, Env, Info, Observation, SpaceLike
from garage_lite.envs import chain, protocol
from garage_lite.envs.layer import Layer
from garage_lite.envs.parallel_protocol import has_several_agents
from garage_lite.envs.protocol import Protocol, StepValues
from garage_lite.envs.scores import RAW_RETURN


@configurable
class Wrapper(Layer, gymnasium.Env):
    """The base class of wrappers, whose `reset` and `step` follow the inner env's protocol.

    Override `_set_up` to change the spaces, and `_reset` and `_step` to change behaviour.
    """

    env: Env = field(kw_only=False)

    state_fields: ClassVar[tuple[str, ...]] = ("_at_start",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if has_several_agents(self.env):
            raise ConfigError(
                f"{type(self).__name__} wraps an env with one agent. For a PettingZoo env, use "
                "SuperSuit's wrappers, or a subclass of pettingzoo.utils.BaseParallelWrapper."
            )
        self._wrap(self.env)
        self.observation_space: Any = _our_space_if_known(self.env.observation_space)
        self.action_space: Any = _our_space_if_known(self.env.action_space)
        self.metadata = getattr(self.env, "metadata", self.metadata)
        self.render_mode = getattr(self.env, "render_mode", None)
        self._steps_per_episode = chain.time_limit(self.env)
        self._protocol = Protocol.GYMNASIUM
        self._at_start = True
        self._set_up()
        self.spec: Any = getattr(self.env, "spec", None)
        if isinstance(self.spec, EnvSpec):
            self.spec = self._env_spec()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Any:
        observation, info = self._reset(seed, options)
        self._at_start = True
        return observation if self._protocol is Protocol.OLD_GYM else (observation, info)

    def step(self, action: Action) -> Any:
        values = self._step(action)
        first, self._at_start = self._at_start, False
        if self._protocol is Protocol.GYMNASIUM:
            return values
        if self._protocol is Protocol.OLD_GYM:
            return protocol.to_four_values(values)
        observation, reward, terminal, timeout, info = values
        return EnvStep(
            env_spec=self.spec if isinstance(self.spec, EnvSpec) else self._env_spec(),
            action=action,
            reward=reward,
            observation=observation,
            env_info=info,
            step_type=StepType.of(first=first, terminal=terminal, timeout=timeout),
        )

    # These pass on attributes of Gymnasium's envs, which other kinds of env may lack.
    @property
    def np_random(self) -> np.random.Generator:
        return cast(gymnasium.Env, self.env).np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        cast(gymnasium.Env, self.env).np_random = generator

    @property
    def np_random_seed(self) -> int:
        return cast(gymnasium.Env, self.env).np_random_seed

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Set an attribute on the layer that holds it, as Gymnasium's wrappers do."""
        for layer in chain.layers(self):
            if name in chain.attributes(layer) or hasattr(type(layer), name):
                setattr(layer, name, value)
                return True
        return super().set_wrapper_attr(name, value, force=force)

    def _set_up(self) -> None:
        """Check the inner env, and change the spaces, which at first are the inner env's."""

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        return self._reset_inner(seed, options)

    def _step(self, action: Action) -> StepValues:
        return self._step_inner(action)

    def _reset_inner(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        self._protocol, observation, info = protocol.reset(self.env, seed, options)
        return observation, info

    def _step_inner(self, action: Action) -> StepValues:
        # The env may change the action in place, but we may repeat it or put it in an EnvStep.
        self._protocol, values = protocol.read_step(self.env.step(protocol.copy_action(action)))
        return values

    def _env_spec(self) -> EnvSpec:
        return EnvSpec(
            observation_space=self.observation_space,
            action_space=self.action_space,
            max_episode_length=self._steps_per_episode,
        )

    def _box(self, space: object, role: str) -> spaces.Box:
        """Return the space, which must be a `Box`. `role` is "observations" or "actions"."""
        if not isinstance(space, spaces.Box):
            raise ConfigError(f"{type(self).__name__} needs {role} in a Box, not in {space}.")
        return space

    def _fitting(self, observation: Observation, shape: tuple[int, ...]) -> np.ndarray:
        """The observation as an array. It refuses a wrong shape, which broadcasting would hide."""
        array = np.asarray(observation)
        if array.shape != shape:
            raise EnvError(
                f"The env inside {type(self).__name__} gave an observation of shape {array.shape}, "
                f"but its space declares {shape}: correct one of them."
            )
        return array

    def _forget_stacking(self) -> None:
        """Declare that observations are no longer a sliding window of frames.

        A wrapper that hides steps must call this, or a replay buffer would assume that consecutive
        observations share frames.
        """
        space = self.observation_space
        if isinstance(space, spaces.Box) and space.stacked_frames > 1:
            self.observation_space = type(space)(**{**space.arguments(), "stacked_frames": 1})


class ScoreKeeper(Wrapper):
    """The base of wrappers that change rewards or episodes: it puts the true score in the info."""

    state_fields: ClassVar[tuple[str, ...]] = ("_raw_return",)

    def _set_up(self) -> None:
        self._raw_return = 0.0

    def _reset_inner(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        self._raw_return = 0.0
        return super()._reset_inner(seed, options)

    def _step_inner(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = super()._step_inner(action)
        reward = protocol.read_reward(reward)
        self._raw_return += reward
        # If an inner wrapper reports a total, keep that: it has seen less altered rewards.
        return observation, reward, terminal, timeout, {RAW_RETURN: self._raw_return, **info}


def _our_space_if_known(space: SpaceLike) -> SpaceLike:
    with contextlib.suppress(TypeError):  # A wrapper that does not use a space accepts any kind.
        return spaces.from_gym(space)
    return space
