"""`EnvSpec`, an env's spaces and time limit, and `EnvStep`, the result of one action."""

import dataclasses
import enum
import numbers
from dataclasses import field
from typing import TYPE_CHECKING

import numpy as np

from garage_lite import spaces
from garage_lite.core import tree
from garage_lite.core.blueprint import Configurable, configurable
from garage_lite.core.errors import ConfigError
from garage_lite.core.protocols import Action, Info, Observation, SpaceLike
from garage_lite.core.settings import Count
from garage_lite.spaces.nested import map_spaces

#: The key of the legal actions, in an info or in a Dict observation.
ACTION_MASK = "action_mask"


@configurable
class EnvSpec(Configurable):
    """An env's spaces and time limit. Takes Gymnasium, gym and akro spaces; compares by value."""

    observation_space: spaces.Space = field(kw_only=False)
    action_space: spaces.Space = field(kw_only=False)
    max_episode_length: Count | None = field(default=None, kw_only=False)

    if TYPE_CHECKING:  # The constructor takes more kinds of space than the attributes hold.

        def __init__(
            self,
            observation_space: SpaceLike,
            action_space: SpaceLike,
            max_episode_length: float | None = None,
        ) -> None: ...

    def __post_init__(self) -> None:
        if isinstance(self.max_episode_length, numbers.Real) and self.max_episode_length == np.inf:
            self.max_episode_length = None
        super().__post_init__()
        try:
            self.observation_space = spaces.from_gym(self.observation_space)
            self.action_space = spaces.from_gym(self.action_space)
        except TypeError as error:
            raise ConfigError(str(error)) from None

    @classmethod
    def from_sizes(cls, obs_dim: int, action_dim: int) -> "EnvSpec":
        """A spec of flat boxes: unbounded observations, and actions from -1 to 1."""
        return cls(spaces.Box(-np.inf, np.inf, (obs_dim,)), spaces.Box(-1.0, 1.0, (action_dim,)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvSpec) and self.arguments() == other.arguments()

    def __hash__(self) -> int:
        return hash(tuple(self.arguments().values()))

    def __repr__(self) -> str:
        return (
            f"EnvSpec({self.observation_space}, {self.action_space}, "
            f"max_episode_length={self.max_episode_length})"
        )


def check_env_spec(owner: object, env_spec: object) -> None:
    """Refuse anything but an `EnvSpec`, such as an env or Gymnasium's own `spec`."""
    if not isinstance(env_spec, EnvSpec):
        kind = type(env_spec)
        raise ConfigError(
            f"{type(owner).__name__} takes a garage_lite.EnvSpec first, not a "
            f"{kind.__module__}.{kind.__name__}: pass GymEnv(env).spec."
        )


def check_not_empty(owner: object, spec: EnvSpec) -> None:
    """Refuse spaces with no values. A part of an observation may be a vector of length 0."""
    name = type(owner).__name__
    observations, actions = spec.observation_space, spec.action_space
    if not observations.flat_dim:
        raise ConfigError(
            f"{name} needs something to observe, but the observation space {observations} is "
            "empty. Let the env show a constant, such as 0 in Discrete(1)."
        )
    if not actions.flat_dim:
        raise ConfigError(
            f"{name} needs something to choose, but the action space {actions} is empty. Give the "
            "env at least one action."
        )
    for role, space in (("observation", observations), ("action", actions)):
        for path, part in tree.named_leaves(map_spaces(lambda leaf: leaf, space)):
            is_vector = isinstance(part, spaces.Box) and part.shape == (0,)
            if not (part.flat_dim or (is_vector and role == "observation")):
                raise ConfigError(
                    f"{name} cannot take the empty part {path!r} of the {role} space, {part}: "
                    f"leave it out of the space and of the {role}s."
                )


def check_same_spaces(name: str, own: EnvSpec, wanted: EnvSpec) -> None:
    """Refuse a part, called `name` in the error, that was built for another env's spaces."""
    for kind, built_for, used_with in (
        ("observation_space", own.observation_space, wanted.observation_space),
        ("action_space", own.action_space, wanted.action_space),
    ):
        if built_for != used_with:
            raise ConfigError(
                f"{name} was built for the {kind} {built_for}, but is used with {used_with}. "
                "Build every part from the same env's spec."
            )


def same_observation_shapes(first: EnvSpec, second: EnvSpec) -> bool:
    """Whether the observations of two specs have the same shapes, whatever else differs.

    A spec made from sizes has no bounds, and a vector env cannot say which box is an image.
    """
    own, other = (
        {name: leaf.shape for name, leaf in tree.named_leaves(spec.observation_space.zeros())}
        for spec in (first, second)
    )
    return own == other


def check_same_env(name: str, spec: EnvSpec, first: EnvSpec) -> None:
    """Refuse an env, called `name` in the error, whose spaces differ from the first env's."""
    if (spec.observation_space, spec.action_space) != (first.observation_space, first.action_space):
        raise ConfigError(
            f"{name} has {spec}, but the first has {first}. Every env needs the same spaces."
        )


class StepType(enum.IntEnum):
    """Where a step lies in its episode."""

    FIRST = 0
    MID = 1
    TERMINAL = 2
    TIMEOUT = 3

    @classmethod
    def of(cls, *, first: bool, terminal: bool, timeout: bool) -> "StepType":
        """A step that is both terminal and out of time is terminal."""
        if terminal:
            return cls.TERMINAL
        if timeout:
            return cls.TIMEOUT
        return cls.FIRST if first else cls.MID


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class EnvStep:
    """The result of one action. `observation` is the one after it."""

    env_spec: EnvSpec
    action: Action
    reward: float
    observation: Observation
    env_info: Info
    step_type: StepType

    @property
    def first(self) -> bool:
        return self.step_type == StepType.FIRST

    @property
    def mid(self) -> bool:
        return self.step_type == StepType.MID

    @property
    def terminal(self) -> bool:
        return self.step_type == StepType.TERMINAL

    @property
    def timeout(self) -> bool:
        return self.step_type == StepType.TIMEOUT

    @property
    def last(self) -> bool:
        return self.terminal or self.timeout
