"""Gymnasium's and PettingZoo's envs as games."""

import abc
import contextlib
import contextvars
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.seeding import draw_seed
from garage_lite.core.teams import TEAM_ALGORITHMS
from garage_lite.envs import as_gym_env, chain, protocol
from garage_lite.envs.hidden_masks import layer_with_mask_method
from garage_lite.envs.protocol import check_info
from garage_lite.multiagent.games import legal_moves
from garage_lite.multiagent.games.copying import CopiedExactly
from garage_lite.multiagent.games.game import EnvType, Game
from garage_lite.multiagent.games.openspiel import OpenSpielGame

# An env cannot say whether it hides anything, so a search trusts only those in these modules.
_OPEN_GYMNASIUM_ENVS = tuple(
    f"gymnasium.envs.{name}"
    for name in ("classic_control", "toy_text.cliffwalking", "toy_text.frozen_lake")
)
_BOARD_GAMES = tuple(
    f"pettingzoo.classic.{name}." for name in ("chess", "connect_four", "go", "tictactoe")
)
_OPEN_PARALLEL_GAMES = ("pettingzoo.classic.rps.",)
# And only inside these wrappers, which hide nothing and leave nothing to chance.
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
def declaring(env_type: EnvType | None) -> Iterator[None]:
    """Tell `as_game` how the players of a gym-style env move, also when a wrapper calls it."""
    token = _declared_type.set(env_type)
    try:
        yield
    finally:
        _declared_type.reset(token)


def as_game(env: Any) -> Game:
    if isinstance(env, Game):
        return env
    if (pyspiel := sys.modules.get("pyspiel")) and isinstance(env, pyspiel.Game):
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


class _AdaptedGame(CopiedExactly, Game):
    """Takes the mask of legal moves out of the env's observations or infos."""

    def __init__(self, env: Any, observation_space: Any, action_space: Any) -> None:
        self.env = env
        try:
            space, self.action_space = map(spaces.from_gym, (observation_space, action_space))
        except TypeError as error:
            raise ConfigError(str(error)) from None
        has_key = isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces
        # The mask of actions with several entries stays in the observation, where policies find it.
        self._has_mask = has_key and isinstance(self.action_space, spaces.Discrete)
        rest = _without_mask(space.spaces) if self._has_mask else space
        self.observation_space = spaces.Dict(rest) if isinstance(rest, dict) else rest

    def observe(self, player: int) -> Any:
        observation, _ = self._look(player)
        return _without_mask(observation) if self._has_mask else observation

    def legal_actions(self, player: int) -> Sequence[Any] | None:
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
        base = self._base
        return str(getattr(base, "metadata", {}).get("name", type(base).__name__))

    @property
    def _base(self) -> Any:
        return self.env.unwrapped

    @abc.abstractmethod
    def _look(self, player: int) -> tuple[Any, Mapping[str, Any]]:
        """The env's own observation and info."""

    def _mask(self, player: int) -> Any:
        observation, info = self._look(player)
        if self._has_mask:
            return observation[ACTION_MASK]
        check_info(info, "reset or step")
        return info.get(ACTION_MASK)

    def _hides_nothing(self, open_modules: tuple[str, ...]) -> bool:
        layer = self.env
        while _is_harmless_wrapper(type(layer)):
            layer = chain.attributes(layer).get("aec_env") or chain.inner_env(layer)
        return type(layer).__module__.startswith(open_modules)

    def _render(self, mode: str) -> Any:
        """Envs fix their mode when they are made, but read it only as they draw."""
        base = self._base
        if mode not in getattr(base, "metadata", {}).get("render_modes", ()):
            return None
        own_mode, base.render_mode = getattr(base, "render_mode", None), mode
        try:
            return base.render()
        finally:
            base.render_mode = own_mode


class GymnasiumGame(_AdaptedGame):
    env_type = EnvType.SINGLE_AGENT
    num_agents = 1

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.observation_space, env.action_space)
        self.perfect_information = self._hides_nothing(_OPEN_GYMNASIUM_ENVS)

    def start(self) -> None:
        self._view = self.env.reset(seed=draw_seed(self.rng))
        self.players = (0,)

    def step(self, action: Any) -> Sequence[float]:
        try:
            observation, reward, terminal, timeout, info = self.env.step_values(action)
        except EnvError as error:
            if len(_tuple_parts(self.observation_space)) > 1:
                error.add_note("If it has an entry for each player, pass a multi-agent env_type.")
            raise
        self._view = observation, info
        self.players, self.cut_off = () if terminal or timeout else (0,), (0,) * timeout
        return (reward,)

    def imagine(self, player: int, rng: np.random.Generator) -> Self:
        twin = super().imagine(player, rng)
        twin.env.unwrapped.np_random = rng  # The copy of a `GymEnv` brings its own.
        return twin

    def _look(self, player: int) -> tuple[Any, Mapping[str, Any]]:
        return self._view

    def _mask(self, player: int) -> Any:
        mask = super()._mask(player)
        if mask is None and (masker := layer_with_mask_method(self.env)) is not None:
            return masker.action_masks()
        return mask


class PerPlayerGame(_AdaptedGame):
    """A gym-style env that gives a list of observations and of rewards, one for each player.

    Its observation space is a `Tuple` of the players'. Its info may hold `legal_actions` and
    `current_player`. Without the latter, players who take turns do so in the order of the seats.
    """

    def __init__(self, env: Any, env_type: EnvType) -> None:
        observation_spaces = _tuple_parts(env.observation_space)
        self.env_type, self.num_agents = env_type, len(observation_spaces)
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
        self._view: tuple[Sequence[Any], Mapping[str, Any]]
        self._legal: Sequence[int] | None = None
        self._take_in(observations, info, next_seat=0)

    def step(self, action: Any) -> Sequence[float]:
        result = self.env.step(list(action) if self._is_simultaneous else action)
        values: tuple[Any, ...] = protocol.read_step(_joined(result))[1]
        observations, rewards, terminal, timeout, info = values
        if terminal or timeout:
            self._view = self._one_for_each(observations), info
            self.players, self.cut_off = (), () if terminal else range(self.num_agents)
        else:
            self._take_in(observations, info, next_seat=(self.players[0] + 1) % self.num_agents)
        return rewards

    def legal_actions(self, player: int) -> Sequence[Any] | None:
        return super().legal_actions(player) if self._legal is None else self._legal

    def close(self) -> None:
        if hasattr(self.env, "close"):  # It need not be of gym's class.
            super().close()

    @property
    def _base(self) -> Any:
        return chain.base_env(self.env)

    @property
    def _is_simultaneous(self) -> bool:
        return self.env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION

    def _look(self, player: int) -> tuple[Any, Mapping[str, Any]]:
        observations, info = self._view
        return observations[player], info

    def _take_in(self, observations: Any, info: Mapping[str, Any], next_seat: int) -> None:
        self._view = self._one_for_each(observations), info
        seats, mover = tuple(range(self.num_agents)), info.get("current_player", next_seat)
        if not self._is_simultaneous and mover not in seats:
            raise EnvError(f"info['current_player'] must be one of {seats}, not {mover!r}.")
        self.players = seats if self._is_simultaneous else (int(mover),)
        if (legal := info.get("legal_actions")) is not None:  # It holds until the next is given.
            self._legal = legal.tolist() if isinstance(legal, np.ndarray) else list(legal)

    def _one_for_each(self, observations: Any) -> Sequence[Any]:
        is_list = isinstance(observations, list | tuple) or np.ndim(observations) > 0
        if not is_list or len(observations) != self.num_agents:
            raise EnvError(
                f"{self.name} must give a list with an observation for each of its "
                f"{self.num_agents} players, not {observations!r:.80}."
            )
        return list(observations)


class _ZooGame(_AdaptedGame):
    def __init__(self, env: Any) -> None:
        self._names = list(env.possible_agents)
        self.num_agents = len(self._names)
        first = _shared_spaces(
            {name: (env.observation_space(name), env.action_space(name)) for name in self._names}
        )
        super().__init__(env, *first)
        self._blank: tuple[Any, Mapping[str, Any]] = spaces.from_gym(first[0]).zeros(), {}

    def start(self) -> None:
        self._views: dict[str, tuple[Any, Mapping[str, Any]]] = {}

    def _look(self, player: int) -> tuple[Any, Mapping[str, Any]]:
        """One who has left sees what it saw last, and one who has not yet joined sees zeros."""
        return self._views.get(self._names[player], self._blank)

    def _by_seat(self, rewards: Mapping[str, Any]) -> Sequence[float]:
        return [float(rewards.get(name, 0)) for name in self._names]

    def _note_cut_offs(self, terminations: Mapping[str, Any], truncations: Any) -> None:
        names = [name for name in truncations if truncations[name] and not terminations[name]]
        self.cut_off = {*self.cut_off, *map(self._names.index, names)}


class TurnBasedZooGame(_ZooGame):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.perfect_information = self.deterministic = self._hides_nothing(_BOARD_GAMES)
        if self.deterministic:  # Then no wrapper changes the rewards either.
            self.return_range = (-1.0, 1.0)

    def start(self) -> None:
        super().start()
        self.env.reset(seed=draw_seed(self.rng))
        self._pass_over_leavers()

    def step(self, action: Any) -> Sequence[float]:
        self.env.step(action)
        rewards = self._by_seat(self.env.rewards)
        self._pass_over_leavers()
        return rewards

    def _look(self, player: int) -> tuple[Any, Mapping[str, Any]]:
        if (name := self._names[player]) in self.env.agents:
            return self.env.observe(name), self.env.infos.get(name, {})
        return super()._look(player)

    def _pass_over_leavers(self) -> None:
        """PettingZoo gives each player whose game has ended one more turn, without a move."""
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
    env_type = EnvType.MULTIAGENT_SIMULTANEOUS_ACTION

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.perfect_information = self.deterministic = self._hides_nothing(_OPEN_PARALLEL_GAMES)

    def start(self) -> None:
        super().start()
        self._take_in(*self.env.reset(seed=draw_seed(self.rng)))

    def step(self, action: Sequence[Any]) -> Sequence[float]:
        actions = {self._names[player]: action[player] for player in self.players}
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._note_cut_offs(terminations, truncations)
        self._take_in(observations, infos)
        return self._by_seat(rewards)

    def _take_in(self, observations: Mapping[str, Any], infos: Mapping[str, Any]) -> None:
        check_info(infos, "reset or step")
        self._views.update({name: (o, infos.get(name, {})) for name, o in observations.items()})
        self.players = tuple(sorted(map(self._names.index, self.env.agents)))


def _shared_spaces(seats: Mapping[str, tuple[Any, Any]]) -> tuple[Any, Any]:
    """The observation and action space, which must be the same for each named seat."""
    (first_name, first), *others = seats.items()
    for name, own in others:
        if own != first:
            raise ConfigError(
                f"Every seat needs the same spaces, but {first_name} has {first} and "
                f"{name} has {own}. Pad them, for example with SuperSuit. If they are a team, "
                f"use garage-lite train with {TEAM_ALGORITHMS}."
            )
    return first


def _tuple_parts(space: object) -> Sequence[Any]:
    """Those of gym's or Gymnasium's `Tuple`. Any other space has none."""
    parts = getattr(space, "spaces", None)
    return parts if isinstance(parts, tuple | list) else ()


def _joined(step: Any) -> Any:
    """A step whose flags may be lists, with one flag each. A game ends once it has for all."""
    if not isinstance(step, tuple | list) or len(step) not in (4, 5):
        return step  # `read_step` deals with it.
    observations, rewards, done, *truncated, info = step
    are_over = [bool(np.all(np.logical_or(done, flags))) for flags in truncated]
    return observations, rewards, bool(np.all(done)), *are_over, info


def _is_harmless_wrapper(kind: type) -> bool:
    return kind.__name__ in _HARMLESS_WRAPPERS.get(kind.__module__.partition(".")[0], ())


def _without_mask(parts: Mapping[str, Any]) -> Any:
    """The rest of an observation or of its space. A lone "observation" is taken out of its dict."""
    rest = {key: part for key, part in parts.items() if key != ACTION_MASK}
    return rest["observation"] if rest.keys() == {"observation"} else rest
