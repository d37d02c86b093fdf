"""Gymnasium's and PettingZoo's envs as games."""

import abc
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.seeding import draw_seed
from garage_lite.envs import as_gym_env, chain
from garage_lite.envs.hidden_masks import layer_with_mask_method
from garage_lite.envs.protocol import check_info
from garage_lite.multiagent.games import legal_moves
from garage_lite.multiagent.games.copying import CopiedExactly
from garage_lite.multiagent.games.game import EnvType, Game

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


def as_game(env: Any) -> Game:
    if isinstance(env, Game):
        return env
    if pettingzoo := sys.modules.get("pettingzoo"):
        if isinstance(env, pettingzoo.AECEnv):
            return TurnBasedZooGame(env)
        if isinstance(env, pettingzoo.ParallelEnv):
            return ParallelZooGame(env)
    if chain.is_env(env) and not isinstance(env, gymnasium.vector.VectorEnv):
        return GymnasiumGame(as_gym_env(env))
    raise ConfigError(f"Expected a Game, a Gymnasium env or a PettingZoo env, not {env!r}.")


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
        base = self.env.unwrapped
        return str(getattr(base, "metadata", {}).get("name", type(base).__name__))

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
        base = self.env.unwrapped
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
        observation, reward, terminal, timeout, info = self.env.step_values(action)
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


class _ZooGame(_AdaptedGame):
    def __init__(self, env: Any) -> None:
        self._names = list(env.possible_agents)
        self.num_agents = len(self._names)
        first, *others = [(env.observation_space(n), env.action_space(n)) for n in self._names]
        for name, own in zip(self._names[1:], others, strict=True):
            if own != first:
                raise ConfigError(
                    f"Every seat needs the same spaces, but {self._names[0]} has {first} and "
                    f"{name} has {own}. Pad them, for example with SuperSuit."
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


def _is_harmless_wrapper(kind: type) -> bool:
    return kind.__name__ in _HARMLESS_WRAPPERS.get(kind.__module__.partition(".")[0], ())


def _without_mask(parts: Mapping[str, Any]) -> Any:
    """The rest of an observation or of its space. A lone "observation" is taken out of its dict."""
    rest = {key: part for key, part in parts.items() if key != ACTION_MASK}
    return rest["observation"] if rest.keys() == {"observation"} else rest
