"""`Agent`, the base class of the agents that act and learn one step at a time."""

import abc
import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, SupportsFloat, SupportsIndex, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import spaces
from garage_lite.agents.state import AgentState, BufferState, NetworkState
from garage_lite.agents.transitions import TransitionReader
from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvSpec,
    State,
    StateError,
    Stateful,
    StepBatch,
    devices,
    seeding,
    tree,
)
from garage_lite.core.env_spec import check_not_empty
from garage_lite.core.errors import unknown_name
from garage_lite.core.hints import translate, unknown_setting
from garage_lite.core.protocols import Action, Observation, SpaceLike
from garage_lite.core.settings import Count, EnvCount, Natural, Sizes, check
from garage_lite.core.state import capture, generators_in, restore
from garage_lite.core.tree import Tree
from garage_lite.recipes.registry import ALGORITHMS, is_known
from garage_lite.sampler.infos import InfoChoice

#: An env's spec, or the space, length or shape of an observation.
StateSize: TypeAlias = EnvSpec | SpaceLike | SupportsIndex | Sequence[int]
#: An action space, or the number of discrete choices or of continuous actions.
ActionSize: TypeAlias = SpaceLike | SupportsIndex


class Agent(Configurable, abc.ABC):
    """Acts on observations, and learns from transitions when that is due.

    With `num_workers` above 1, everything that it takes and gives has a row for each worker.

    Args:
        state_size: An `EnvSpec`, or the size, shape or space of an observation.
        action_size: The number of choices or of continuous actions, or their space.
        env_spec: Another way to give the `EnvSpec`.
        is_discrete: Whether a number in `action_size` counts discrete choices. By default that
            follows from the algorithm. PPO and SAC, which take both kinds, assume continuous ones.
        action_min: The lower bound of continuous actions if `action_size` is a number. Default -1.
        action_max: Their upper bound. Default 1.
        seed: Fixes the first weights and all later draws. By default they follow from `set_seed`.
        settings: `backend`, `device`, and what `garage_lite.train` takes for the algorithm and
            its networks.
    """

    name: ClassVar[str]
    _discrete_by_default: ClassVar[bool] = False

    def __init__(
        self,
        state_size: StateSize | None = None,
        action_size: ActionSize | None = None,
        *,
        env_spec: EnvSpec | None = None,
        is_discrete: bool | None = None,
        action_min: ArrayLike | None = None,
        action_max: ArrayLike | None = None,
        num_workers: int = 1,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        if env_spec is None and isinstance(state_size, EnvSpec):
            env_spec, state_size = state_size, None
        if env_spec is None:
            _refuse_other_names_of_sizes(type(self), settings)
            is_discrete = self._discrete_by_default if is_discrete is None else is_discrete
            env_spec = _spec_from_sizes(
                state_size, action_size, is_discrete, action_min, action_max
            )
        elif any(size is not None for size in (state_size, action_size, action_min, action_max)):
            raise ConfigError("Give an EnvSpec, or sizes and bounds, but not both.")
        elif not isinstance(env_spec, EnvSpec):
            raise ConfigError(f"env_spec must be a garage_lite.EnvSpec, not {env_spec!r}.")
        check_not_empty(self, env_spec)
        self.env_spec = env_spec
        self.num_workers: int = check("num_workers", num_workers, EnvCount)
        self._reader = TransitionReader(self.env_spec, self.num_workers)
        with seeding.seeded(check("seed", seed, Natural | None)):
            self._settings = {"num_workers": self.num_workers, **self._build(settings)}

    @property
    def hparams(self) -> dict[str, Any]:
        """A copy of every setting, with the value in effect."""
        return dict(self._settings)

    def act(self, obs: Observation, deterministic: bool = False) -> Action:
        """An action within the action space. `deterministic` leaves out all exploration."""
        deterministic = check("deterministic", deterministic, bool)
        observations, has_rows = self._reader.observations(obs)
        sampled = self._act(observations, deterministic)
        if not deterministic:
            self._reader.remember(sampled)
        actions = self._reader.in_space(sampled)
        return actions if has_rows else tree.index(actions, 0)

    def step(
        self,
        obs: Observation,
        action: Action,
        reward: ArrayLike | SupportsFloat,
        next_obs: Observation,
        done: ArrayLike,
        truncated: ArrayLike = False,
        info: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Take one transition, and learn if that is due.

        Args:
            next_obs: The observation that the action led to, also at the end of an episode.
            done: Whether the episode reached a terminal state, as Gymnasium's `terminated` says.
            truncated: Whether the episode was cut off, so that `next_obs` still has a value.
            info: The step's info, or a list with each worker's, for HER and `info_keys`.
        """
        infos = {} if info is None else self._reader.infos(info, self._needed_infos)
        steps = self._reader.read(obs, action, reward, next_obs, done, truncated)
        if infos:
            steps.env_infos = infos
        if steps.ends.any():
            self.reset(steps.ends[0])
        self._learn(steps)

    @property
    def _needed_infos(self) -> InfoChoice:
        return False

    def reset(self, do_resets: ArrayLike | None = None) -> None:
        """Clear the memory of abandoned episodes. `step` does that itself when an episode ends.

        Args:
            do_resets: A flag for each worker. By default all workers are reset.
        """

    def seed(self, seed: int) -> None:
        """Seed all later random draws. This does not change the weights."""
        source = np.random.default_rng(check("seed", seed, Natural))
        for generator in generators_in(self._learner_parts()):
            generator.bit_generator.state = source.spawn(1)[0].bit_generator.state

    def get_state(self) -> AgentState:  # type: ignore[override]
        """A snapshot that later training does not change."""
        network = self._get_network_state()
        if own_fields := Stateful.get_state(self):  # A subclass's `state_fields`.
            network.learner = {**(network.learner or {}), "agent": own_fields}
        return AgentState(
            model=self._model,
            state_space=copy.deepcopy(self.env_spec.observation_space),
            action_space=copy.deepcopy(self.env_spec.action_space),
            config=self.hparams,
            network=network,
            buffer=self._get_buffer_state(),
        )

    def set_state(self, state: AgentState) -> None:  # type: ignore[override]
        """Load the state of an agent that was built alike. Parts that are None are skipped."""
        if _checked(state).model.lower() != self._model.lower():
            raise StateError(f"This is the state of a {state.model} agent, not of a {self.name}.")
        if state.network is not None:
            self._set_network_state(state.network)
            if own_fields := (state.network.learner or {}).get("agent"):
                Stateful.set_state(self, own_fields)
        if state.buffer is not None and state.buffer.data is not None:
            self._set_buffer_data(state.buffer.data)

    @classmethod
    def from_state(
        cls, state: AgentState, *, backend: str | None = None, device: str | None = None
    ) -> Self:
        """Build an agent that continues exactly from a state, on any back end."""
        model = cls if cls._has_name() else cls._class_for(_checked(state).model)
        placement = {k: v for k, v in {"backend": backend, "device": device}.items() if v}
        settings = {**model._arguments_from(_checked(state)), **placement}
        if device is None and {"backend", "device"} <= settings.keys():
            where = settings["backend"], str(settings["device"])
            settings["device"] = devices.opening_device(*where, f"The {state.model} agent")
        # The state holds the weights, so `init_from` is not loaded. Its run may be gone by now.
        origin = None if state.network is None else settings.pop("init_from", None)
        # Weights that are about to be overwritten must not use up the run's random numbers.
        with contextlib.nullcontext() if state.network is None else seeding.isolated():
            try:
                agent = model(state.state_space, state.action_space, **settings)
            except TypeError as error:
                if model.__init__.__module__.startswith("garage_lite."):
                    raise
                raise StateError(
                    f"{model.__name__} cannot be built from two spaces and the settings. "
                    "Build one yourself, and call its set_state."
                ) from error
        agent.set_state(state)
        if origin is not None:
            agent._settings["init_from"] = origin
        return agent  # type: ignore[return-value]

    def arguments(self) -> dict[str, Any]:
        if type(self).__init__ is not Agent.__init__:
            return super().arguments()
        return {"state_size": self.env_spec, "settings": self.hparams}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Agent) and self.get_state() == other.get_state()

    __hash__ = None  # type: ignore[assignment]

    @property
    def _model(self) -> str:
        """The name that its states hold as their `model`."""
        return type(self).name

    @classmethod
    def _has_name(cls) -> bool:
        """Whether the class stands for one algorithm. `Agent` and `AlgorithmAgent` do not."""
        return hasattr(cls, "name")

    @classmethod
    def _class_for(cls, model: str) -> type["Agent"]:
        """The newest subclass of that `name`, or else the agent for a registered algorithm."""
        from garage_lite.agents.learners import AlgorithmAgent  # Avoids an import cycle.

        kinds = _with_descendants(Agent.__subclasses__())
        named = {kind.name: kind for kind in kinds if "name" in vars(kind)}
        if model in named:
            return named[model]
        if model not in ALGORITHMS or ALGORITHMS[model].is_built_in:
            for name, kind in named.items():
                if name.lower() == str(model).lower():
                    return kind
        if ":" not in str(model) and not is_known(model):
            message = unknown_name("agent model", model, named)
            raise ConfigError(f"{message} Define its class, or register its algorithm, first.")
        return AlgorithmAgent if issubclass(AlgorithmAgent, cls) else cls

    @classmethod
    def _arguments_from(cls, state: AgentState) -> dict[str, Any]:
        return dict(state.config)

    @abc.abstractmethod
    def _build(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Make the parts, and return the settings in effect."""

    @abc.abstractmethod
    def _act(self, observations: Tree, deterministic: bool) -> Tree: ...

    @abc.abstractmethod
    def _learn(self, steps: StepBatch) -> None: ...

    @abc.abstractmethod
    def _learner_parts(self) -> dict[str, object]:
        """The parts whose state changes as the agent acts and learns, by name."""

    def _get_network_state(self) -> NetworkState:
        return NetworkState({}, learner=capture(self._learner_parts()))

    def _set_network_state(self, state: NetworkState) -> None:
        if state.learner is not None:
            restore(self._learner_parts(), state.learner)

    def _get_buffer_state(self) -> BufferState | None:
        return None

    def _set_buffer_data(self, data: State) -> None:
        raise StateError(f"A {self.name} agent has no buffer.")


class AgentFactory:
    """Builds the agent that a state names."""

    @staticmethod
    def from_state(
        state: AgentState, *, backend: str | None = None, device: str | None = None
    ) -> Agent:
        return Agent.from_state(state, backend=backend, device=device)


def _with_descendants(classes: Sequence[type[Agent]]) -> Iterator[type[Agent]]:
    for cls in classes:
        yield cls
        yield from _with_descendants(cls.__subclasses__())


def _checked(state: object) -> AgentState:
    if not isinstance(state, AgentState):
        raise StateError(
            f"Expected an AgentState, not a {type(state).__name__}. "
            "For a file, use AgentState.load(path)."
        )
    return state


def _refuse_other_names_of_sizes(cls: type, settings: Mapping[str, object]) -> None:
    """Explain another library's name for a size now. Other settings are checked once built."""
    sizes = ("state_size", "action_size", "env_spec")
    for name in settings:
        if (translation := translate(name, sizes, [cls])) and translation.ours in sizes:
            raise ConfigError(unknown_setting(f"{cls.__name__} setting", name, sizes, [cls]))


def _is_space(value: object) -> TypeGuard[SpaceLike]:
    """Spaces come from several libraries, which share no base class."""
    return hasattr(value, "sample")


def _spec_from_sizes(
    state_size: object,
    action_size: object,
    is_discrete: bool,
    low: ArrayLike | None,
    high: ArrayLike | None,
) -> EnvSpec:
    if state_size is None or action_size is None:
        raise ConfigError("An agent takes a garage_lite.EnvSpec, or state_size and action_size.")
    if not _is_space(state_size):
        state_size = spaces.Box(-np.inf, np.inf, check("state_size", state_size, Sizes))
    if _is_space(action_size):
        if low is not None or high is not None:
            raise ConfigError("Give an action space, or action_min and action_max, but not both.")
        return EnvSpec(state_size, action_size)
    n = check("action_size", action_size, Count)
    if is_discrete:
        return EnvSpec(state_size, spaces.Discrete(n))
    low = -1.0 if low is None else low
    high = 1.0 if high is None else high
    try:
        return EnvSpec(state_size, spaces.Box(np.full(n, low), np.full(n, high)))
    except ValueError:
        raise ConfigError(
            f"action_min ({low!s}) must not exceed action_max ({high!s}), and each must be one "
            f"number or {n} numbers."
        ) from None
