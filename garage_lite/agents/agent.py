"""What every agent does."""

import abc
import copy
from typing import Any, ClassVar, Self

import numpy as np

from garage_lite import spaces
from garage_lite.agents.state import AgentState, BufferState, NetworkState
from garage_lite.agents.transitions import TransitionReader
from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvSpec,
    State,
    StateError,
    StepBatch,
    seeding,
)
from garage_lite.core.blueprint import rebuild
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, Natural, Sizes, check
from garage_lite.core.state import capture, generators_in, restore
from garage_lite.core.tree import Tree

_MODELS: dict[str, type["Agent"]] = {}


class Agent(Configurable, abc.ABC):
    """Acts on observations, and learns from transitions when that is due.

    With `num_workers` above 1, everything that it takes and gives has a row for each worker.

    Args:
        state_size: An `EnvSpec`, or the size or shape of an observation.
        action_size: With sizes: the number of choices, or of continuous actions.
        is_discrete: With sizes: which of the two. By default as the algorithm needs, and for PPO
            continuous.
        action_min: With sizes: the lower bound of continuous actions.
        action_max: And the upper one.
        seed: Fixes the first weights and all later draws. By default they follow from `set_seed`.
        settings: `backend`, `device`, and what `garage_lite.train` takes for the algorithm and
            its networks.
    """

    name: ClassVar[str]
    discrete_by_default: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            _MODELS[cls.name] = cls

    def __init__(
        self,
        state_size: Any,
        action_size: Any = None,
        *,
        is_discrete: bool | None = None,
        action_min: Any = -1.0,
        action_max: Any = 1.0,
        num_workers: int = 1,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        self.env_spec = state_size
        if not isinstance(state_size, EnvSpec):
            is_discrete = self.discrete_by_default if is_discrete is None else is_discrete
            self.env_spec = _spec(state_size, action_size, is_discrete, action_min, action_max)
        elif action_size is not None:
            raise ConfigError("Give an EnvSpec, or state_size and action_size, but not both.")
        self.num_workers = check("num_workers", num_workers, Count)
        self._reader = TransitionReader(self.env_spec, self.num_workers)
        with seeding.seeded(check("seed", seed, Natural | None)):
            self._settings = {"num_workers": self.num_workers, **self._build(settings)}

    @property
    def hparams(self) -> dict[str, Any]:
        """Every setting, with the value in effect."""
        return dict(self._settings)

    def act(self, obs: Any, deterministic: bool = False) -> Any:
        """An action within the action space. `deterministic` leaves out all exploration."""
        sampled = self._act(self._reader.observations(obs), deterministic)
        if not deterministic:
            self._reader.remember(sampled)
        return self._reader.for_env(sampled)

    def step(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, done: Any, truncated: Any = False
    ) -> None:
        """Take one transition, and learn if that is due.

        Args:
            next_obs: The observation that the action led to, also at the end of an episode.
            done: The episode reached a terminal state: Gymnasium's `terminated`.
            truncated: It was cut off, so `next_obs` still has a value.
        """
        steps = self._reader.read(obs, action, reward, next_obs, done, truncated)
        if steps.ends.any():
            self.reset(steps.ends[0])
        self._learn(steps)

    def reset(self, do_resets: Any = None) -> None:
        """Clear the memory of abandoned episodes, by default all. `step` does so when one ends."""

    def seed(self, seed: int) -> None:
        """Seed all later draws. The weights stay."""
        source = np.random.default_rng(check("seed", seed, Natural))
        for generator in generators_in(self._learner_parts()):
            generator.bit_generator.state = source.spawn(1)[0].bit_generator.state

    def get_state(self) -> AgentState:  # type: ignore[override]
        """A snapshot that later training does not change."""
        return AgentState(
            model=self.name,
            state_space=copy.deepcopy(self.env_spec.observation_space),
            action_space=copy.deepcopy(self.env_spec.action_space),
            config=self.hparams,
            network=self._get_network_state(),
            buffer=self._get_buffer_state(),
        )

    def set_state(self, state: AgentState) -> None:  # type: ignore[override]
        """Take the parts that are not None from the state of an agent that was built alike."""
        if state.model.lower() != self.name.lower():
            raise StateError(f"This is the state of a {state.model} agent, not of a {self.name}.")
        if state.network is not None:
            self._set_network_state(state.network)
        if state.buffer is not None and state.buffer.data is not None:
            self._set_buffer_data(state.buffer.data)

    @classmethod
    def from_state(
        cls, state: AgentState, *, backend: str | None = None, device: str | None = None
    ) -> Self:
        """An agent that goes on exactly from a state, on any back end."""
        model = cls if hasattr(cls, "name") else _model_named(state.model)
        placement = {k: v for k, v in {"backend": backend, "device": device}.items() if v}
        settings = {**state.config, **placement}
        sizes: Any = state.state_space, state.action_space
        if all(hasattr(space, "sample") for space in sizes):
            sizes = EnvSpec(*sizes), None
        if state.network is None:
            agent = model(*sizes, **settings)
        else:
            agent = rebuild(
                model, {"state_size": sizes[0], "action_size": sizes[1], "settings": settings}
            )
        agent.set_state(state)
        return agent  # type: ignore[return-value]

    def arguments(self) -> dict[str, Any]:
        if type(self).__init__ is not Agent.__init__:
            return super().arguments()
        return {"state_size": self.env_spec, "action_size": None, "settings": self.hparams}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Agent) and self.get_state() == other.get_state()

    __hash__ = None  # type: ignore[assignment]

    @abc.abstractmethod
    def _build(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Make the parts, and return the settings in effect."""

    @abc.abstractmethod
    def _act(self, observations: Tree, deterministic: bool) -> Tree: ...

    @abc.abstractmethod
    def _learn(self, steps: StepBatch) -> None: ...

    @abc.abstractmethod
    def _learner_parts(self) -> dict[str, Any]:
        """All that changes, by name."""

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


def _model_named(name: str) -> type[Agent]:
    for known, model in _MODELS.items():
        if known.lower() == str(name).lower():
            return model
    raise ConfigError(unknown_name("agent model", name, _MODELS))


def _spec(state_size: Any, action_size: Any, is_discrete: bool, low: Any, high: Any) -> EnvSpec:
    if action_size is None:
        raise ConfigError("An agent takes a garage_lite.EnvSpec, or state_size and action_size.")
    observations = spaces.Box(-np.inf, np.inf, check("state_size", state_size, Sizes))
    n = check("action_size", action_size, Count)
    if is_discrete:
        return EnvSpec(observations, spaces.Discrete(n))
    return EnvSpec(observations, spaces.Box(np.full(n, low), np.full(n, high)))
