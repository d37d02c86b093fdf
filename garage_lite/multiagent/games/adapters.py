"""Adapters that turn Gymnasium's and PettingZoo's envs into a `Game`.

Stored pickles name these classes and their attributes, so they must stay here.
"""

import abc
import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Action, Env, Info, Observation, SpaceLike
from garage_lite.core.seeding import draw_seed
from garage_lite.core.teams import TEAM_ALGORITHMS
from garage_lite.envs import GymEnv, as_gym_env, chain, protocol
from garage_lite.envs.hidden_masks import layer_with_mask_method
from garage_lite.envs.protocol import check_info
from garage_lite.multiagent.games import legal_moves
from garage_lite.multiagent.games.copying import CopiedExactly
from garage_lite.multiagent.games.game import EnvType, Game
from garage_lite.multiagent.games.legal_moves import LegalActions
from garage_lite.multiagent.games.openspiel import OpenSpielGame

#: A class or function that takes a game's settings, and returns a `Game` or an env.
GameMaker: TypeAlias = Callable[..., Game | Env]
#: What a task can be made from. A string is a game's name, such as "Connect4-v0".
GameSource: TypeAlias = str | Game | Env | GameMaker
#: A function from an env to an env. Which kind of env it takes depends on its library.
GameWrapper: TypeAlias = Callable[[Any], object]
#: What an env last returned for one player, before the mask of legal moves is taken out.
_View: TypeAlias = tuple[Observation, Info]

# An env cannot say whether it hides anything from its players. Those in these modules are known
# not to, so a search may copy them.
_OPEN_GYMNASIUM_ENVS = tuple(
    f"gymnasium.envs.{name}"
    for name in ("classic_control", "toy_text.cliffwalking", "toy_text.frozen_lake")
)
_BOARD_GAMES = tuple(
    f"pettingzoo.classic.{name}." for name in ("chess", "connect_four", "go", "tictactoe")
)
_OPEN_PARALLEL_GAMES = ("pettingzoo.classic.rps.",)
# That holds only inside these wrappers, which hide nothing and add no chance.
_HARMLESS_WRAPPERS = {
    "garage_lite": ("GarageEnv", "GymEnv"),
    "gymnasium": (
        "FlattenObservation",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "TimeLimit",
    ),
    "pettingzoo": (
        "AssertOutOfBoundsWrapper",
        "OrderEnforcingWrapper",
        "TerminateIllegalWrapper",
        "aec_to_parallel_wrapper",
    ),
}
_declared_type = contextvars.ContextVar[EnvType | None]("declared_type", default=None)


@contextlib.contextmanager
def declared_env_type(env_type: EnvType | None) -> Iterator[None]:
    """Within this block, tell `as_game` how the players of a gym-style env move.

    It is no argument of `as_game`, because wrappers such as `FrameStack` call that function too.
    """
    token = _declared_type.set(env_type)
    try:
        yield
    finally:
        _declared_type.reset(token)


def as_game(env: Any) -> Game:
    """A `Game` as it is, or an env inside the adapter for its library."""
    if isinstance(env, Game):
        return env
    # An env of these libraries can exist only if the user has imported them.
    pyspiel = sys.modules.get("pyspiel")
    if pyspiel is not None and isinstance(env, pyspiel.Game):
        return OpenSpielGame(env)
    if pettingzoo := sys.modules.get("pettingzoo"):
        if isinstance(env, pettingzoo.AECEnv):
            return TurnBasedZooGame(env)
        if isinstance(env, pettingzoo.ParallelEnv):
            return ParallelZooGame(env)
    if chain.is_env(env) and not isinstance(env, gymnasium.vector.VectorEnv):
        env_type = _declared_type.get() or EnvType.SINGLE_AGENT
        if env_type is not EnvType.SINGLE_AGENT and len(_tuple_parts(env.observation_space)) > 1:
            return PerPlayerGame(env, env_type)
        return GymnasiumGame(as_gym_env(env))
    raise ConfigError(
        f"Expected a Game, a Gymnasium env, a PettingZoo env or OpenSpiel's game, not {env!r}."
    )


def innermost_env(game: Game) -> object:
    """The object that holds a game's position, beneath all wrappers and adapters."""
    bare = game.unwrapped
    return getattr(getattr(bare, "env", None), "unwrapped", bare)


class _AdaptedGame(CopiedExactly, Game):
    """The base of the adapters. It moves an env's action mask into `legal_actions`."""

    action_space: spaces.Space

    def __init__(self, env: Any, observation_space: SpaceLike, action_space: SpaceLike) -> None:
        self.env = env
        try:
            space = spaces.from_gym(observation_space)
            self.action_space = spaces.from_gym(action_space)
        except TypeError as error:
            raise ConfigError(str(error)) from None
        has_key = isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces
        # Only the mask of `Discrete` actions is taken out of the observation. That of
        # `MultiDiscrete` or `MultiBinary` actions stays there, where policies look for it.
        self._has_mask = has_key and isinstance(self.action_space, spaces.Discrete)
        rest = _without_mask(space.spaces) if self._has_mask else space
        self.observation_space = spaces.Dict(rest) if isinstance(rest, dict) else rest

    def observe(self, player: int) -> Observation:
        observation, _ = self._view_of(player)
        return _without_mask(observation) if self._has_mask else observation

    def legal_actions(self, player: int) -> LegalActions:
        if (mask := self._mask(player)) is None:
            return super().legal_actions(player)
        return legal_moves.from_mask(self.action_space, mask, f"The env's {ACTION_MASK}")

    def describe(self, player: int | None = None) -> str:
        text = self._render("ansi") if player is None or self.perfect_information else None
        return super().describe(player) if text is None else str(text)

    def draw(self) -> np.ndarray:
        picture = self._render("rgb_array")
        return super().draw() if picture is None else np.array(picture)

    def close(self) -> None:
        self.env.close()

    @property
    def name(self) -> str:
        return str(_metadata(self._base).get("name", type(self._base).__name__))

    @property
    def _base(self) -> Any:
        return self.env.unwrapped

    @abc.abstractmethod
    def _view_of(self, player: int) -> _View:
        """The observation and the info that the env itself gave this player."""

    def _mask(self, player: int) -> object:
        observation, info = self._view_of(player)
        if self._has_mask:
            return observation[ACTION_MASK]
        check_info(info, "reset or step")
        return info.get(ACTION_MASK)

    def _hides_nothing(self, open_modules: tuple[str, ...]) -> bool:
        """Whether the env is from one of these modules, and has only harmless wrappers."""
        layer = self.env
        while _is_harmless_wrapper(type(layer)):
            layer = chain.attributes(layer).get("aec_env") or chain.inner_env(layer)
        return type(layer).__module__.startswith(open_modules)

    def _render(self, mode: str) -> object:
        """The env's `render()` in this mode, or None if it does not have the mode.

        An env gets its mode when it is made, but reads it only as it draws, so it can be swapped.
        """
        base = self._base
        if mode not in _metadata(base).get("render_modes", ()):
            return None
        own_mode = getattr(base, "render_mode", None)
        base.render_mode = mode
        try:
            return base.render()
        finally:
            base.render_mode = own_mode


class GymnasiumGame(_AdaptedGame):
    """A Gymnasium env as a game for one player."""

    env_type = EnvType.SINGLE_AGENT
    num_agents = 1

    def __init__(self, env: GymEnv) -> None:
        super().__init__(env, env.observation_space, env.action_space)
        self.perfect_information = self._hides_nothing(_OPEN_GYMNASIUM_ENVS)

    def start(self) -> None:
        self._view = self.env.reset(seed=draw_seed(self.rng))
        self.players = (0,)

    def step(self, action: Action) -> Sequence[float]:
        try:
            observation, reward, terminal, timeout, info = self.env.step_values(action)
        except EnvError as error:
            if len(_tuple_parts(self.observation_space)) > 1:
                error.add_note("If it has an entry for each player, pass a multi-agent env_type.")
            raise
        self._view = observation, info
        self.players = () if terminal or timeout else (0,)
        self.cut_off = (0,) if timeout else ()
        return (reward,)

    def imagine(self, player: int, rng: np.random.Generator) -> Self:
        twin = super().imagine(player, rng)
        twin.env.unwrapped.np_random = rng  # Copying a `GymEnv` keeps its old generator.
        return twin

    def _view_of(self, player: int) -> _View:
        return self._view

    def _mask(self, player: int) -> object:
        mask = super()._mask(player)
        if mask is not None:
            return mask
        layer = layer_with_mask_method(self.env)
        return None if layer is None else layer.action_masks()


class PerPlayerGame(_AdaptedGame):
    """A gym-style env that gives a list of observations and of rewards, one for each player.

    Its observation space is a `Tuple` of the players' spaces. Its info may hold `legal_actions` and
    `current_player`. Without `current_player`, players take turns in the order of the seats.
    """

    def __init__(self, env: Env, env_type: EnvType) -> None:
        observation_spaces = _tuple_parts(env.observation_space)
        self.env_type = env_type
        self.num_agents = len(observation_spaces)
        action_spaces = _tuple_parts(env.action_space) or [env.action_space] * self.num_agents
        if len(action_spaces) != self.num_agents:
            raise ConfigError(
                f"The env has observation spaces for {self.num_agents} players, but action spaces "
                f"for {len(action_spaces)}. Give a Tuple with one for each."
            )
        pairs = zip(observation_spaces, action_spaces, strict=True)
        seats = {f"player {seat}": pair for seat, pair in enumerate(pairs)}
        super().__init__(env, *_shared_spaces(seats))

    def start(self) -> None:
        _, observations, info = protocol.reset(self.env, draw_seed(self.rng), None)
        self._view: tuple[Sequence[Observation], Info]
        self._legal: Sequence[int] | None = None
        self._set_position(observations, info, next_seat=0)

    def step(self, action: Action) -> Sequence[float]:
        result = self.env.step(list(action) if self._is_simultaneous else action)
        values: tuple[Any, ...] = protocol.read_step(_with_single_flags(result))[1]
        observations, rewards, terminal, timeout, info = values
        if terminal or timeout:
            self._view = self._one_for_each(observations), info
            self.players = ()
            self.cut_off = () if terminal else range(self.num_agents)
        else:
            self._set_position(
                observations, info, next_seat=(self.players[0] + 1) % self.num_agents
            )
        return rewards

    def legal_actions(self, player: int) -> LegalActions:
        return super().legal_actions(player) if self._legal is None else self._legal

    def close(self) -> None:
        if hasattr(self.env, "close"):  # The env need not inherit from gym's class.
            super().close()

    @property
    def _base(self) -> Any:
        return chain.base_env(self.env)

    @property
    def _is_simultaneous(self) -> bool:
        return self.env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION

    def _view_of(self, player: int) -> _View:
        observations, info = self._view
        return observations[player], info

    def _set_position(
        self, observations: Sequence[Observation], info: Info, next_seat: int
    ) -> None:
        self._view = self._one_for_each(observations), info
        seats = tuple(range(self.num_agents))
        mover = info.get("current_player", next_seat)
        if not self._is_simultaneous and mover not in seats:
            raise EnvError(f"info['current_player'] must be one of {seats}, not {mover!r}.")
        self.players = seats if self._is_simultaneous else (int(mover),)
        legal = info.get("legal_actions")
        if legal is not None:  # Otherwise the previous list still holds.
            self._legal = legal.tolist() if isinstance(legal, np.ndarray) else list(legal)

    def _one_for_each(self, observations: Sequence[Observation]) -> Sequence[Observation]:
        is_list = isinstance(observations, list | tuple) or np.ndim(observations) > 0
        if not is_list or len(observations) != self.num_agents:
            raise EnvError(
                f"{self.name} must give a list with an observation for each of its "
                f"{self.num_agents} players, not {observations!r:.80}."
            )
        return list(observations)


class _ZooGame(_AdaptedGame):
    """The base of PettingZoo's adapters. Its agents get seats in the order of `possible_agents`."""

    def __init__(self, env: Any) -> None:
        self._names = list(env.possible_agents)
        self.num_agents = len(self._names)
        observation_space, action_space = _shared_spaces(
            {name: (env.observation_space(name), env.action_space(name)) for name in self._names}
        )
        super().__init__(env, observation_space, action_space)
        self._blank: _View = spaces.from_gym(observation_space).zeros(), {}

    def start(self) -> None:
        self._views: dict[str, _View] = {}

    def _view_of(self, player: int) -> _View:
        """A player who has left sees what it saw last. One who has not yet joined sees zeros."""
        return self._views.get(self._names[player], self._blank)

    def _by_seat(self, rewards: Mapping[str, float]) -> Sequence[float]:
        return [float(rewards.get(name, 0)) for name in self._names]

    def _note_cut_offs(
        self, terminations: Mapping[str, bool], truncations: Mapping[str, bool]
    ) -> None:
        names = [name for name in truncations if truncations[name] and not terminations[name]]
        self.cut_off = {*self.cut_off, *map(self._names.index, names)}


class TurnBasedZooGame(_ZooGame):
    """A PettingZoo env with the turn-based (AEC) API."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.perfect_information = self.deterministic = self._hides_nothing(_BOARD_GAMES)
        if self.deterministic:  # It is a board game, and no wrapper has changed its rewards.
            self.return_range = (-1.0, 1.0)

    def start(self) -> None:
        super().start()
        self.env.reset(seed=draw_seed(self.rng))
        self._skip_finished_players()

    def step(self, action: Action) -> Sequence[float]:
        self.env.step(action)
        rewards = self._by_seat(self.env.rewards)
        self._skip_finished_players()
        return rewards

    def _view_of(self, player: int) -> _View:
        if (name := self._names[player]) in self.env.agents:
            return self.env.observe(name), self.env.infos.get(name, {})
        return super()._view_of(player)

    def _skip_finished_players(self) -> None:
        """PettingZoo gives each player whose game has ended one more turn, which must be None."""
        env = self.env
        while env.agents:
            name = env.agent_selection
            if not (env.terminations[name] or env.truncations[name]):
                self.players = (self._names.index(name),)
                return
            self._note_cut_offs(env.terminations, env.truncations)
            self._views[name] = tree.copy(env.observe(name)), {}
            env.step(None)
        self.players = ()


class ParallelZooGame(_ZooGame):
    """A PettingZoo env with the parallel API, in which all players move at once."""

    env_type = EnvType.MULTIAGENT_SIMULTANEOUS_ACTION

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.perfect_information = self.deterministic = self._hides_nothing(_OPEN_PARALLEL_GAMES)

    def start(self) -> None:
        super().start()
        self._set_position(*self.env.reset(seed=draw_seed(self.rng)))

    def step(self, action: Sequence[Action]) -> Sequence[float]:
        actions = {self._names[player]: action[player] for player in self.players}
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._note_cut_offs(terminations, truncations)
        self._set_position(observations, infos)
        return self._by_seat(rewards)

    def _set_position(
        self, observations: Mapping[str, Observation], infos: Mapping[str, Info]
    ) -> None:
        check_info(infos, "reset or step")
        self._views.update({name: (o, infos.get(name, {})) for name, o in observations.items()})
        self.players = tuple(sorted(map(self._names.index, self.env.agents)))


def _shared_spaces(seats: Mapping[str, tuple[SpaceLike, SpaceLike]]) -> tuple[SpaceLike, SpaceLike]:
    """The observation space and the action space, which must be the same for every seat."""
    (first_name, first), *others = seats.items()
    for name, own in others:
        if own != first:
            raise ConfigError(
                f"Every seat needs the same spaces, but {first_name} has {first} and "
                f"{name} has {own}. Pad them, for example with SuperSuit. If they are a team, "
                f"use garage-lite train with {TEAM_ALGORITHMS}."
            )
    return first


def _metadata(env: object) -> Info:
    """An env's `metadata`, which one that is not of its library's class may lack."""
    return getattr(env, "metadata", {})


def _tuple_parts(space: object) -> Sequence[SpaceLike]:
    """The parts of gym's or Gymnasium's `Tuple` space. For any other space, nothing."""
    parts = getattr(space, "spaces", None)
    return parts if isinstance(parts, tuple | list) else ()


def _with_single_flags(step: object) -> object:
    """A step's result, with each list of flags reduced to one: a game ends once all are done."""
    if not isinstance(step, tuple | list) or len(step) not in (4, 5):
        return step  # `read_step` converts or refuses it.
    observations, rewards, done, *truncated, info = step
    are_over = [bool(np.all(np.logical_or(done, flags))) for flags in truncated]
    return observations, rewards, bool(np.all(done)), *are_over, info


def _is_harmless_wrapper(kind: type) -> bool:
    return kind.__name__ in _HARMLESS_WRAPPERS.get(kind.__module__.partition(".")[0], ())


def _without_mask(parts: Mapping[str, Any]) -> Any:
    """A dict observation, or its space, less the mask. A lone "observation" is unwrapped."""
    rest = {key: part for key, part in parts.items() if key != ACTION_MASK}
    return rest["observation"] if rest.keys() == {"observation"} else rest
