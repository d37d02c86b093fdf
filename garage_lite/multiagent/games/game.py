"""`Game`, the base class that holds a game's rules and its current position."""

import abc
import enum
import math
import random
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import ClassVar, Self

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, new_generator
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Action, Observation
from garage_lite.multiagent.games import copying, drawing, legal_moves
from garage_lite.multiagent.games.legal_moves import LegalActions

#: The methods of a game that deal its secrets, such as cards, or decide who sees them.
_METHODS_WITH_SECRETS = ("observe", "start", "reset")


class EnvType(enum.Enum):
    """How many players there are, and whether they take turns."""

    SINGLE_AGENT = "single-agent"
    MULTIAGENT_SEQUENTIAL_ACTION = "multiagent-sequential"
    MULTIAGENT_SIMULTANEOUS_ACTION = "multiagent-simultaneous"


class IllegalMoveError(EnvError):
    """A move that the rules do not allow now."""


def _class_that_defines(cls: type, name: str) -> type:
    return next(base for base in cls.__mro__ if name in vars(base))


def _is_overridden(cls: type, method: str, *, since: str) -> bool:
    """Whether `method` was overridden below the class that sets the attribute `since`.

    If the method is still abstract in that class, the attribute counts as set for the first class
    that implements it.
    """
    for base in (_class_that_defines(cls, since), *reversed(cls.__mro__)):
        original = getattr(base, method, None)
        if original is not None and not getattr(original, "__isabstractmethod__", False):
            return original is not getattr(cls, method)
    return False


class Game(abc.ABC):
    """The rules of a game, and one position of it. Players are numbered by seat, from 0.

    A subclass sets the two spaces, and writes `start`, `step` and `observe`.

    Attributes:
        observation_space: What each player sees, without a mask of the legal moves.
        perfect_information: Whether nothing is hidden from any player, not even the order of a
            deck. Otherwise a search needs `resample_secrets`. A subclass that overrides `observe`
            must declare it again.
        return_range: The least and the most that a player can gain from any position on. With it, a
            search can prove a win without trying the other moves. A subclass that overrides `step`
            must declare it again.
        deterministic: Whether `step` leaves nothing to chance, which makes a search faster.
        symmetries: Equivalent views of any position, such as its mirror image, from which Expert
            Iteration learns too. Each is a pair of index arrays: one reorders the flattened
            observation, and the other the actions.
        players: The seats that are to move. It is empty once the game is over.
        cut_off: The seats that a time limit stopped, so that their position still has a value.
        rng: The source of all chance in `start` and `step`.
    """

    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    env_type: EnvType = EnvType.MULTIAGENT_SEQUENTIAL_ACTION
    num_agents: int = 2
    perfect_information: bool = False
    deterministic: bool = False
    return_range: tuple[float, float] = (-math.inf, math.inf)
    symmetries: Sequence[tuple[np.ndarray, np.ndarray]] = ()

    players: tuple[int, ...] = ()
    cut_off: Collection[int] = ()
    rng: np.random.Generator

    #: Those of `_METHODS_WITH_SECRETS` that were overridden after `resample_secrets` was defined.
    _changed_secrets: ClassVar[Sequence[str]] = ()

    def __init_subclass__(cls) -> None:
        """Withdraw the promises to a search that the subclass may have broken.

        For example, a subclass of `TicTacToe` whose `observe` hides a cell must not inherit
        `perfect_information = True`, or a search would cheat without anyone noticing.
        """
        super().__init_subclass__()
        if _is_overridden(cls, "observe", since="perfect_information"):
            cls.perfect_information = False
        if _is_overridden(cls, "step", since="return_range"):
            cls.return_range = Game.return_range
        # `resample_secrets` is only marked, not removed: a subclass may call it through `super()`.
        cls._changed_secrets = [
            name
            for name in _METHODS_WITH_SECRETS
            if _is_overridden(cls, name, since="resample_secrets")
        ]

    @abc.abstractmethod
    def start(self) -> None:
        """Set up the first position, and set `players` to those who move first."""

    @abc.abstractmethod
    def step(self, action: Action) -> Sequence[float]:
        """Make a move, update `players`, and return each seat's reward.

        In a simultaneous game, `action` has an entry for each seat, which is None for a seat that
        is not to move.
        """

    @abc.abstractmethod
    def observe(self, player: int) -> Observation:
        """What a player sees. It is also called out of turn, and after the end of the game."""

    def legal_actions(self, player: int) -> LegalActions:
        """The legal moves of a player who is to move.

        By default they are those that the observation's action mask allows, or else all moves. For
        `MultiDiscrete` and `MultiBinary` actions, return the legal values of each entry, as in
        `[[0, 2], [1]]`. None allows every action, and is the only answer for other spaces.
        """
        space, seen = self.action_space, self.observation_space
        if isinstance(seen, gymnasium.spaces.Dict) and ACTION_MASK in seen.spaces:
            mask = self.observe(player)[ACTION_MASK]
            name = f"The {ACTION_MASK} of {self.name}"
            return legal_moves.from_mask(spaces.from_gym(space), mask, name)
        if not isinstance(space, gymnasium.spaces.Discrete):
            return None
        return range(int(space.start), int(space.start + space.n))

    def resample_secrets(self, player: int) -> None:  # noqa: B027
        """Redraw from `rng` all that a player cannot see, consistently with what it has seen.

        In poker, that means dealing the opponents new cards. A search calls it on a copy of the
        game. A subclass that overrides `observe`, `start` or `reset` must define it again.
        """

    def reset(self, seed: int | np.random.Generator | None = None) -> None:
        """Start a game. Without a seed or a generator, chance follows from `set_seed`."""
        self.rng = new_generator() if seed is None else np.random.default_rng(seed)
        self.cut_off = ()
        self.start()

    def copy(self) -> Self:
        """An independent game in the same position. Override it to make searches faster."""
        return copying.exact_copy(self)

    def imagine(self, player: int, rng: np.random.Generator) -> Self:
        """A copy that reveals nothing to a player: its secrets and later chance come from `rng`."""
        self.check_searchable()
        has_own_copy = type(self).copy is not Game.copy
        twin = self.copy() if has_own_copy else copying.exact_copy(self, rng)
        twin.rng = rng
        if not self._changed_secrets:
            twin.resample_secrets(player)
        return twin

    def check_searchable(self) -> None:
        """Raise `ConfigError` if a search of this game would see another player's secrets."""
        if self.perfect_information:
            return
        if type(self).resample_secrets is Game.resample_secrets:
            raise ConfigError(
                f"A search of {self.name} might see what its player cannot. If nothing is hidden, "
                "pass perfect_information=True to generate_task. Otherwise write it as a Game "
                "with resample_secrets(player)."
            )
        if self._changed_secrets:
            base = _class_that_defines(type(self), "resample_secrets").__name__
            raise ConfigError(
                f"A search of {self.name} might see what its player cannot: it overrides "
                f"{' and '.join(self._changed_secrets)}, so it may hide other things than {base}. "
                "Give it a resample_secrets(player) of its own. If the inherited one still fits, "
                f"write `resample_secrets = {base}.resample_secrets` in the class, and if nothing "
                "is hidden, `perfect_information = True`."
            )

    def playout(self, chance: random.Random, max_moves: float = math.inf) -> Sequence[float]:
        """Each seat's return from uniformly random moves, played on a copy of this position."""
        game = self.copy()
        returns = [0.0] * self.num_agents
        while game.players and max_moves > 0:
            actions = {p: chance.choice(game.legal_actions(p) or ()) for p in game.players}
            rewards = game.step(game.joint_action(actions))
            returns = [total + reward for total, reward in zip(returns, rewards, strict=True)]
            max_moves -= 1
        return returns

    def joint_action(self, actions: dict[int, Action]) -> Action:
        """The argument for `step`, given the move of each seat in `players`."""
        if self.env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION:
            return tuple(actions.get(seat) for seat in range(self.num_agents))
        return actions[self.players[0]]

    def describe(self, player: int | None = None) -> str:
        """The position as text, as one player may see it. By default it shows every seat's view."""
        seats = range(self.num_agents) if player is None else [player]
        return "\n".join(f"Player {seat} sees {self.observe(seat)}" for seat in seats)

    def draw(self) -> np.ndarray:
        """The position as a uint8 picture of shape (height, width, 3). By default, of its text."""
        return drawing.text_picture(self.describe())

    def close(self) -> None:  # noqa: B027
        """Release what the game holds, such as a window."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def unwrapped(self) -> "Game":
        return self

    def _position_key(self) -> Hashable | None:
        """A key that is equal only for games in the same position, or None if there is no key."""
        return copying.state_key(self)


def read_rewards(game: Game, given: Sequence[float], where: str = "") -> tuple[float, ...]:
    """Check that a game's `step` returned one number for each seat. `where` starts the error."""
    try:
        rewards = () if isinstance(given, Mapping) else tuple(map(float, given))
    except (TypeError, ValueError):
        rewards = ()
    if len(rewards) != game.num_agents:
        where = where or f"In {game.name}"
        raise EnvError(f"{where}, step gave {given!r}: give a reward for each seat, in a list.")
    return rewards


class SmallGame(Game):
    """The base of the built-in games, whose immutable attributes allow a shallow copy."""

    def __init__(self) -> None:
        self.reset(0)

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __init_subclass__(cls) -> None:
        """Take the built-in shortcuts away from a user's subclass, for which they may be wrong.

        Its attributes may be mutable, which breaks the shallow `copy`. Its rules may differ, which
        breaks the inlined `playout` and the `symmetries`. What it defines itself is kept.
        """
        super().__init_subclass__()
        if cls.__module__.startswith("garage_lite."):
            return
        cls.symmetries = vars(cls).get("symmetries", ())
        for name in ("copy", "playout"):
            if getattr(cls, name).__module__.startswith("garage_lite."):
                setattr(cls, name, getattr(Game, name))

    def _illegal(self, action: Action) -> IllegalMoveError:
        if not self.players:
            return IllegalMoveError(f"This game of {self.name} is over: call reset().")
        legal = list(self.legal_actions(self.players[0]) or ())
        return IllegalMoveError(f"{action!r} is not a legal move of {self.name} now: use {legal}.")
