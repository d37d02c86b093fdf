"""An adapter that turns a game of OpenSpiel (Lanctot et al. 2019) into a `Game`."""

import functools
import math
import random
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError
from garage_lite.core.errors import import_extra, unknown_name
from garage_lite.core.hints import unknown_setting
from garage_lite.core.protocols import Action
from garage_lite.core.seeding import draw_seed
from garage_lite.multiagent.games.game import EnvType, Game, IllegalMoveError

PREFIX = "openspiel/"

# What a state's `current_player` gives when it is no single player's turn.
_CHANCE, _ALL_AT_ONCE, _OVER = -1, -2, -4
#: What OpenSpiel takes, at a simultaneous move, for a player who has no legal move.
_NO_MOVE = -1
#: The parameter that seeds a game which has a random generator of its own.
_OWN_SEED = "rng_seed"


def load(name: str, settings: Mapping[str, object]) -> "OpenSpielGame":
    """Make a game from a name such as "kuhn_poker" or "kuhn_poker(players=3)", and parameters."""
    pyspiel = import_extra("pyspiel", "openspiel")
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    short_name = name.partition("(")[0]
    if short_name not in kinds:
        raise ConfigError(unknown_name("OpenSpiel game", short_name, kinds))
    try:
        written = pyspiel.game_parameters_from_string(name)
        del written["name"]
        if repeated := written.keys() & settings.keys():
            key = min(repeated)
            raise ConfigError(f"{key} is set both in the name {name!r} and beside it: keep one.")
        defaults = kinds[short_name].parameter_specification
        parameters = {}
        for key, value in {**written, **settings}.items():
            if key not in defaults:
                raise ConfigError(unknown_setting(f"{short_name} parameter", key, defaults))
            if isinstance(defaults[key], dict) and isinstance(value, str):  # An inner game.
                value = pyspiel.game_parameters_from_string(value)
            parameters[key] = _as_type_of(defaults[key], key, value)
        rules = pyspiel.load_game(short_name, parameters)
        game = OpenSpielGame(rules)
    except (pyspiel.SpielError, IndexError) as error:
        raise ConfigError(f"OpenSpiel cannot make {name} with {dict(settings)}: {error}") from None
    if game.draws_own_chance and _OWN_SEED in parameters:
        raise ConfigError(
            f"Leave {_OWN_SEED} out: each game of {name} gets its own from the seed of the games, "
            "such as that of run_episodes."
        )
    return game


class OpenSpielGame(Game):
    """An OpenSpiel game. It resolves chance nodes itself, so agents see only moves and the end.

    Attributes:
        rules: The `pyspiel.Game`.
        state: The `pyspiel.State`.
        draws_own_chance: Whether the game has a generator of its own, and so does not list the
            outcomes of its chance nodes.
    """

    def __init__(self, rules: Any) -> None:
        self.rules = rules
        kind = rules.get_type()
        self.num_agents = rules.num_players()
        n_actions = rules.num_distinct_actions()
        if not n_actions:
            raise ConfigError(f"OpenSpiel does not number the moves of {self.name}.")
        self.action_space = spaces.Discrete(n_actions)
        self.perfect_information = kind.information.name != "IMPERFECT_INFORMATION"
        self.deterministic = kind.chance_mode.name == "DETERMINISTIC"
        self.draws_own_chance: bool = kind.chance_mode.name == "SAMPLED_STOCHASTIC"
        self._pays_at_end = kind.reward_model.name == "TERMINAL"
        if kind.dynamics.name == "MEAN_FIELD":
            raise ConfigError(f"{self.name} is a mean-field game, which has no seats to take.")
        # A game that wraps another lists the inner one's parameters in `kind`, but takes none.
        if self.draws_own_chance and _OWN_SEED not in rules.get_parameters():
            raise ConfigError(
                f"{self.name} draws its own chance, and has no {_OWN_SEED} to fix it."
            )
        if self.num_agents == 1:
            self.env_type = EnvType.SINGLE_AGENT
        elif kind.dynamics.name == "SIMULTANEOUS":
            self.env_type = EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
        if self._pays_at_end:
            self.return_range = (rules.min_utility(), rules.max_utility())

        # An information state has all that a player has seen, which matters only with secrets.
        self._shows_history = kind.provides_information_state_tensor and not (
            self.perfect_information and kind.provides_observation_tensor
        )
        if self._shows_history:
            shape, layout = rules.information_state_tensor_shape(), None
        elif kind.provides_observation_tensor:
            shape, layout = rules.observation_tensor_shape(), rules.observation_tensor_layout()
        else:
            raise ConfigError(f"OpenSpiel gives no tensor of what the players of {self.name} see.")
        self._shape = tuple(shape)
        planes = "NHWC" if layout is not None and layout.name == "HWC" else "NCHW"
        self.observation_space = spaces.Box(
            -np.inf, np.inf, self._shape, image_format=planes if len(shape) == 3 else None
        )

    def start(self) -> None:
        if self.draws_own_chance:
            parameters = {**self.rules.get_parameters(), _OWN_SEED: draw_seed(self.rng)}
            pyspiel = import_extra("pyspiel", "openspiel")
            self.rules = pyspiel.load_game(self.rules.get_type().short_name, parameters)
        self.state = self.rules.new_initial_state()
        self._paid: Sequence[float] = (0.0,) * self.num_agents  # Each seat's rewards so far.
        self._resolve_chance()
        if not self.players:
            raise EnvError(f"A game of {self.name} ended by chance before anyone had moved.")

    def step(self, action: Action) -> Sequence[float]:
        if not self.players:
            raise IllegalMoveError(f"This game of {self.name} is over: call reset().")
        is_joint = self.env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
        moves = {seat: action[seat] if is_joint else action for seat in self.players}
        for seat, move in moves.items():
            if move not in self._legal[seat]:  # OpenSpiel does not check, and may crash.
                raise IllegalMoveError(
                    f"{move!r} is not a legal move of {self.name} now: use {self._legal[seat]}."
                )
        if self.state.is_simultaneous_node():
            self.state.apply_actions([moves.get(seat, _NO_MOVE) for seat in range(self.num_agents)])
        else:
            self.state.apply_action(moves[self.players[0]])
        self._resolve_chance()
        if self._pays_at_end and self.players:
            return self._paid  # Still zeros.
        # OpenSpiel's `rewards()` would miss what was paid between two chance nodes.
        earlier, self._paid = self._paid, self.state.returns()
        return [now - then for now, then in zip(self._paid, earlier, strict=True)]

    def observe(self, player: int) -> np.ndarray:
        state = self.state
        read = state.information_state_tensor if self._shows_history else state.observation_tensor
        return np.array(read(player), np.float32).reshape(self._shape)

    def legal_actions(self, player: int) -> Sequence[int]:
        return self._legal.get(player, ())

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {**self.__dict__, "state": self.state.clone()}
        return twin

    def resample_secrets(self, player: int) -> None:
        if not self.perfect_information:
            self.state = self.state.resample_from_infostate(player, self.rng.random)
            self._resolve_chance()

    def check_searchable(self) -> None:
        if self.draws_own_chance:
            raise ConfigError(
                f"{self.name} cannot be searched: its copies share the generator of its chance."
            )
        if not (self.perfect_information or self._can_resample):
            raise ConfigError(
                f"A search of {self.name} would see what its player cannot, since OpenSpiel has no "
                "resample_from_infostate for it. Use an agent that does not search."
            )

    def playout(self, chance: random.Random, max_moves: float = math.inf) -> Sequence[float]:
        """Works on OpenSpiel's state directly, because a search spends most of its time here."""
        state = self.state.clone()
        seats = range(self.num_agents)
        while (mover := state.current_player()) != _OVER and (max_moves > 0 or mover == _CHANCE):
            if mover == _CHANCE:
                outcomes, odds = zip(*state.chance_outcomes(), strict=True)
                state.apply_action(chance.choices(outcomes, odds)[0])
                continue
            if mover == _ALL_AT_ONCE:
                legal = (state.legal_actions(seat) or [_NO_MOVE] for seat in seats)
                state.apply_actions([chance.choice(moves) for moves in legal])
            else:
                state.apply_action(chance.choice(state.legal_actions()))
            max_moves -= 1
        if self._pays_at_end and mover != _OVER:
            return self._paid
        return [now - then for now, then in zip(state.returns(), self._paid, strict=True)]

    def describe(self, player: int | None = None) -> str:
        state, kind = self.state, self.rules.get_type()
        if player is None or self.perfect_information:
            text = str(state)
        elif kind.provides_information_state_string:
            text = state.information_state_string(player)
        elif kind.provides_observation_string:
            text = state.observation_string(player)
        else:
            text = super().describe(player)
        moves = () if player is None else self.legal_actions(player)
        meanings = ", ".join(f"{move} is {state.action_to_string(player, move)}" for move in moves)
        return f"{text.rstrip()}\n{meanings}".rstrip()

    @property
    def name(self) -> str:
        return f"{PREFIX}{self.rules.get_type().short_name}"

    @functools.cached_property
    def _can_resample(self) -> bool:
        """Whether the game has `resample_from_infostate`. The only way to know is to try it."""
        game = OpenSpielGame(self.rules)
        game.reset(0)
        try:
            game.resample_secrets(game.players[0])
        except import_extra("pyspiel", "openspiel").SpielError:
            return False
        return True

    def _position_key(self) -> None:
        """No key: OpenSpiel's state includes its history, so no two paths lead to equal states."""

    def _resolve_chance(self) -> None:
        """Draw the outcomes of chance nodes until a player is to move or the game is over."""
        state = self.state
        while (mover := state.current_player()) == _CHANCE:
            state.apply_action(_draw(state.chance_outcomes(), self.rng))
        seats: Sequence[int]
        if mover >= 0:
            seats = (mover,)
        elif mover == _OVER:
            seats = ()
        else:
            seats = range(self.num_agents)
        self._legal = {seat: moves for seat in seats if (moves := state.legal_actions(seat))}
        self.players = tuple(self._legal)
        if seats and not self.players:
            raise EnvError(f"OpenSpiel lists no legal move in {self.name}, but it is not over.")


def _draw(outcomes: Sequence[tuple[int, float]], rng: np.random.Generator) -> int:
    odds = np.array([chance for _, chance in outcomes])
    return outcomes[rng.choice(len(odds), p=odds / odds.sum())][0]


def _as_type_of(default: object, name: str, value: object) -> object:
    """A parameter in its default's type. OpenSpiel refuses 1 for 1.0, and NumPy's numbers."""
    value = value.item() if isinstance(value, np.generic) else value
    if type(default) is float and type(value) is int:
        return float(value)
    if type(value) is not type(default):
        raise ConfigError(f"{name} must be of type {type(default).__name__}, not {value!r}.")
    return value
