"""Adapters that give any env a spec, a time limit and checks."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import field
from typing import Any, ClassVar

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, EnvSpec, EnvStep, State, Stateful, StepType
from garage_lite.core.blueprint import configurable
from garage_lite.core.protocols import Action, Env, EnvSource, Observation
from garage_lite.core.seeding import draw_seed, get_seed, new_generator
from garage_lite.core.settings import Count
from garage_lite.core.stored_code import current_reading
from garage_lite.envs import chain, changes, protocol, registry, twins
from garage_lite.envs.layer import Layer
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.parallel_protocol import has_several_agents
from garage_lite.envs.protocol import Info, StepValues, copy_action
from garage_lite.envs.scores import RewardTap
from garage_lite.envs.state import deep_copy, is_episode_needed, leaving_out_episodes
from garage_lite.envs.team import TeamEnv
from garage_lite.envs.tensor.env import TensorEnv

_made_already: ContextVar[tuple[object, object] | None] = ContextVar("made_already", default=None)


@configurable
class _Adapter(Layer, chain.Adapter):
    """The code that `GymEnv` and `GarageEnv` share."""

    env_or_id: EnvSource = field(kw_only=False)
    is_image: bool = field(default=False, kw_only=False)
    max_episode_length: Count | None = field(default=None, kw_only=False)

    state_fields: ClassVar[tuple[str, ...]] = ("_elapsed", "_running", "_was_reset", "_raw_return")
    # A slot keeps the tap out of `vars(self)`, whose entries a resume compares as parameters.
    __slots__ = ("_tap",)

    def __post_init__(self) -> None:
        if self.max_episode_length == math.inf:
            self.max_episode_length = None
        super().__post_init__()
        env = self._make_env()
        self._wrap(TeamEnv(env) if has_several_agents(env) else env)
        twins.refuse_new_spaces(self.env)
        is_made_here = not chain.is_env(self.env_or_id)
        base = chain.base_env(self.env)
        if is_made_here and self.max_episode_length and isinstance(base, TensorEnv):
            base.max_episode_length = self.max_episode_length
        try:
            observation_space = spaces.from_gym(self.env.observation_space, self.is_image)
        except (TypeError, ValueError) as error:
            raise ConfigError(str(error)) from None
        limit = self.max_episode_length or chain.time_limit(self.env)
        self.spec = EnvSpec(
            observation_space=observation_space,
            action_space=self.env.action_space,
            max_episode_length=limit,
        )
        self.observation_space = self.spec.observation_space
        self.action_space = self.spec.action_space
        self._check = ObservationCheck(self.observation_space, self.action_space)
        # An array of a Box's shape and dtype needs no check. No observation has the shape -1.
        self._shape = observation_space.shape if isinstance(observation_space, spaces.Box) else -1
        self._dtype = observation_space.dtype
        self._is_discrete = isinstance(self.action_space, spaces.Discrete)
        self._tap = RewardTap.find(self.env)
        self._limit = limit or math.inf
        self._elapsed, self._running, self._was_reset = 0, False, False
        self._as_made = changes.Record.of(self) if is_made_here else None

    def step_values(self, action: Action) -> StepValues:
        """Step without building an object: (observation, reward, terminal, timeout, info).

        `terminal` and `timeout` are never both true.
        """
        if not self._running:
            when = "after the episode ended" if self._was_reset else "before reset()"
            raise EnvError(f"step() was called {when}: call reset() first.")
        if type(action) not in protocol.IMMUTABLE_ACTIONS:
            if self._is_discrete and getattr(action, "ndim", False):
                action = _single_category(action)
            else:  # The env may change it in place.
                action = action.copy() if type(action) is np.ndarray else copy_action(action)
        tap = self._tap
        result = self.env.step(action) if tap is None else tap.run(self.env.step, action)
        if type(result) is not tuple or len(result) != 5 or type(result[4]) is not dict:
            result = protocol.read_step(result)[1]
        observation, reward, terminal, timeout, info = result
        elapsed = self._elapsed + 1
        is_last = terminal or timeout or elapsed >= self._limit
        if (
            type(observation) is not np.ndarray
            or observation.dtype is not self._dtype
            or observation.shape != self._shape
        ):
            self._check(observation, "The env's step", (), not is_last)
        if type(reward) is not float:
            reward = protocol.read_reward(reward)
        self._elapsed = elapsed
        if is_last:
            self._running = False
            return observation, reward, bool(terminal), not terminal, info
        return observation, reward, False, False, info

    def set_state(self, state: State) -> None:
        super().set_state({"raw_return": None, **state})  # Older states lack it.

    @property
    def _raw_return(self) -> float | None:
        return None if self._tap is None else self._tap.total

    @_raw_return.setter
    def _raw_return(self, total: float | None) -> None:
        if self._tap is not None:
            self._tap.total = total

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        if seed is None and not self._was_reset and get_seed() is not None:
            base = self.unwrapped
            if isinstance(base, gymnasium.Env) and base._np_random_seed is None:
                seed = draw_seed(new_generator())
        self._running = False
        arguments, tap = (self.env, seed, options), self._tap
        _, observation, info = (
            protocol.reset(*arguments) if tap is None else tap.run(protocol.reset, *arguments)
        )
        self._check(observation, "The env's reset")
        self._elapsed, self._running, self._was_reset = 0, True, True
        return observation, info

    def _description(self) -> dict[str, object]:
        """How config.json describes this env."""
        return {"class": type(self).__name__, **self.arguments()}

    def _is_from_factory(self) -> bool:
        return callable(self.env_or_id) and not chain.is_env(self.env_or_id)

    def _make_env(self) -> Any:
        source = self.env_or_id
        if (made := take_adopted(source)) is not None:
            return made
        if isinstance(source, str):
            return registry.make(source, max_episode_steps=self.max_episode_length)
        return source() if callable(source) and self._is_from_factory() else source

    def _get_recorded_state(self) -> State:
        """The state, plus a record of the env's parameters just after it was made."""
        state = self.get_state()
        return (
            state if self._as_made is None else {**state, "as_made": changes.pack([self._as_made])}
        )

    def _set_recorded_state(self, state: State) -> None:
        """Like `set_state`, but a resumed run keeps parameters that the user has since changed."""
        if self._as_made is None or not current_reading().is_resume:
            self.set_state(state)
            return
        own = [self._as_made] if self._was_reset else None
        merge = changes.Merge([self], changes.unpack(state.get("as_made")), own, remake)
        self.set_state(state)
        (record,) = merge.finish()
        self._as_made = record if "as_made" in state else self._as_made

    def _get_pickled_state(self) -> State:
        if is_episode_needed():
            return super()._get_pickled_state()
        # A factory may give each env a port or a handle of its own, which must not be overwritten.
        if self._is_from_factory():
            return {**Stateful.get_state(self), "env": None, "running": False, "was_reset": False}
        return {**super()._get_pickled_state(), "running": False, "was_reset": False}


class GymEnv(_Adapter):
    """Wraps a Gymnasium, gym or old four-value env, and gives an `EnvStep` for each action.

    The env gets a copy of each action, unclipped. An observation that its space's dtype would
    change is an `EnvError`. A first reset without a seed takes one from `set_seed`, unless the env
    is seeded already.

    Args:
        env_or_id: An env, a Gymnasium id, or a function that makes an env. A PettingZoo parallel
            env becomes a `TeamEnv`.
        is_image: Whether observations are pixels, which networks then divide by 255.
        max_episode_length: Ends episodes with a timeout. It replaces the registered limit of an
            id. Left out, it is the env's own limit.
    """

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """Start an episode. Gives its first observation and an info."""
        return self._reset(seed, options)

    def step(self, action: Action) -> EnvStep:
        observation, reward, terminal, timeout, info = self.step_values(action)
        return EnvStep(
            env_spec=self.spec,
            action=action,
            reward=reward,
            observation=observation,
            env_info=info,
            step_type=StepType.of(first=self._elapsed == 1, terminal=terminal, timeout=timeout),
        )


class GarageEnv(_Adapter):
    """Takes the arguments of `GymEnv`, but `reset` and `step` answer as in old gym."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Observation:
        """Start an episode. Gives its first observation."""
        return self._reset(seed, options)[0]

    def step(self, action: Action) -> tuple[Observation, float, bool, Info]:
        """(observation, reward, done, info). A timeout sets `info["TimeLimit.truncated"]`."""
        return protocol.to_four_values(self.step_values(action))


TfEnv = GarageEnv


def as_gym_env(env: EnvSource) -> GymEnv:
    """Wrap an env, an id or a function in a `GymEnv`. A `GymEnv` is returned as it is."""
    return env if isinstance(env, GymEnv) else GymEnv(env)


@contextlib.contextmanager
def adopting(source: object, env: object) -> Iterator[None]:
    """Offers `env`, made from `source`, to the next adapter or sampler of that source."""
    token = _made_already.set((source, env))
    try:
        yield
    finally:
        _made_already.reset(token)


def take_adopted(source: object) -> Any:
    """Take the env that `adopting` offers for this id or function, or None. It is given once."""
    if (made := _made_already.get()) and made[0] is source:
        _made_already.set(None)
        return made[1]
    return None


def remake(env: Env) -> Env | None:
    """Copy an env by calling the function that made it again. None if no function made it."""
    layers = chain.layers(env)
    if not any(isinstance(layer, _Adapter) and layer._is_from_factory() for layer in layers):
        return None
    with leaving_out_episodes():
        return deep_copy(env)


def _single_category(action: Action) -> int:
    if tuple(action.shape) != (1,):
        raise EnvError(
            f"A Discrete action is one integer, not an array of shape {tuple(action.shape)}."
        )
    return int(action[0])
