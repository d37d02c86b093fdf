"""Finds and makes games by name."""

import importlib
import inspect
from collections.abc import Mapping

import gymnasium

from garage_lite.core import ConfigError
from garage_lite.core.errors import UnknownSettingError, import_extra, unknown_name
from garage_lite.core.hints import unknown_setting
from garage_lite.core.protocols import Env
from garage_lite.envs import registry as gymnasium_registry
from garage_lite.multiagent.games import openspiel
from garage_lite.multiagent.games.adapters import GameMaker
from garage_lite.multiagent.games.boards import ConnectFour, TicTacToe
from garage_lite.multiagent.games.game import EnvType, Game
from garage_lite.multiagent.games.kuhn_poker import KuhnPoker
from garage_lite.multiagent.games.rock_paper_scissors import RockPaperScissors

_ZOO_PREFIX = "pettingzoo/"
_BUILT_IN: dict[str, GameMaker] = {
    "Connect4-v0": ConnectFour,
    "KuhnPoker-v0": KuhnPoker,
    "RockPaperScissors-v0": RockPaperScissors,
    "TicTacToe-v0": TicTacToe,
}
_registered: dict[str, GameMaker] = {}


def register_game(name: str, maker: GameMaker) -> None:
    """Give a game a name for `generate_task`. `maker(**env_kwargs)` returns a `Game` or an env."""
    if not (isinstance(name, str) and callable(maker)):
        raise ConfigError(
            "register_game takes a name, and a class or function that makes the game."
        )
    if name in _BUILT_IN:
        raise ConfigError(f"{name} is a built-in game: choose another name.")
    _registered[name] = maker


def registered_maker(name: object) -> GameMaker | None:
    """What `register_game` was given for this name, or None. "module:Name-v0" gives None too."""
    return _registered.get(name) if isinstance(name, str) else None


def make(full_name: str, env_type: EnvType | None, settings: Mapping[str, object]) -> Game | Env:
    """Make a built-in or registered game, PettingZoo's or OpenSpiel's, or a Gymnasium env."""
    if full_name.startswith(openspiel.PREFIX):  # Its parameters may hold a colon.
        return openspiel.load(full_name.removeprefix(openspiel.PREFIX), settings)
    module, _, name = full_name.rpartition(":")
    if module:
        gymnasium_registry.import_registering_module(module, f"the game {full_name!r}")
    games = {**_BUILT_IN, **_registered}
    if name in games:
        return call_maker(games[name], settings)
    try:
        if name.startswith(_ZOO_PREFIX):
            return _make_zoo_env(name.removeprefix(_ZOO_PREFIX), env_type, settings)
        return _make_gymnasium_env(name, env_type, settings)
    except TypeError as error:
        if not settings:
            raise
        # These libraries hand `**kwargs` on from layer to layer, so no signature lists them.
        message = f"{name} does not take the settings {settings}: {error}"
        raise UnknownSettingError(message) from error


def _make_gymnasium_env(
    name: str, env_type: EnvType | None, settings: Mapping[str, object]
) -> Game | Env:
    try:
        gymnasium_registry.find_spec(name)
    except gymnasium_registry.UnknownEnvError:
        known = [
            *_BUILT_IN,
            *_registered,
            *(gymnasium.registry if env_type in (None, EnvType.SINGLE_AGENT) else ()),
        ]
        raise ConfigError(
            f"{unknown_name('game', name, known)} For PettingZoo's, write a name such as "
            f"{_ZOO_PREFIX}classic/connect_four-v3, and for OpenSpiel's, {openspiel.PREFIX}hex."
        ) from None
    return gymnasium_registry.make(name, **settings)


def call_maker(maker: GameMaker, settings: Mapping[str, object]) -> Game | Env:
    """Call a game's class or function. A setting that it does not take is refused with a hint."""
    parameters = inspect.signature(maker).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    unknown = settings.keys() - parameters.keys()
    if unknown and not takes_any:
        owner = getattr(maker, "__name__", "game")  # A partial has no name.
        raise ConfigError(unknown_setting(f"{owner} setting", min(unknown), parameters))
    return maker(**settings)


def _make_zoo_env(
    name: str, env_type: EnvType | None, settings: Mapping[str, object]
) -> Game | Env:
    pettingzoo = import_extra("pettingzoo", "games")
    api = "parallel" if env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION else "aec"
    errors = importlib.import_module("pettingzoo.env_registry.exceptions")
    try:
        return pettingzoo.make(api, name, **settings)
    except errors.PettingZooRegistryError as error:
        raise ConfigError(f"PettingZoo cannot make the {api} env {name!r}: {error}") from error
