"""What every game offers."""

import abc
import enum
import math
import random
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, new_generator
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.multiagent.games import copying, drawing, legal_moves

#: The methods of a game that deal its secrets, or decide who sees them.
_SECRET_MAKERS = ("observe", "start", "reset")


class EnvType(enum.Enum):
    """How many players there are, and whether they take turns."""

    SINGLE_AGENT = "single-agent"
    MULTIAGENT_SEQUENTIAL_ACTION = "multiagent-sequential"
    MULTIAGENT_SIMULTANEOUS_ACTION = "multiagent-simultaneous"


class IllegalMoveError(EnvError):
    """A move that the rules do not allow now."""


def _declarer(cls: type, name: str) -> type:
    return next(base for base in cls.__mro__ if name in vars(base))


def _is_overridden(cls: type, method: str, *, since: str) -> bool:
    """Whether a game has another method than the one for which `since` was declared.

    If the declarer has no such method yet, its word holds for the first one that is written.
    """
    bases = (_declarer(cls, since), *reversed(cls.__mro__))
    found = (getattr(base, method, None) for base in bases)
    written = (each for each in found if each and not getattr(each, "__isabstractmethod__", False))
    return next(written, getattr(cls, method)) is not getattr(cls, method)


class Game(abc.ABC):
    """The rules of a game, and one position of it. Players are numbered by seat, from 0.

    Attributes:
        observation_space: What each player sees, without a mask of the legal moves.
        perfect_information: Nothing is hidden from a player, not even the order of a deck.
            Otherwise a search needs `resample_secrets`. A subclass that overrides `observe` must
            declare it again.
        return_range: The least and the most that a player can gain from any position on. A search
            then proves a win without trying the other moves. A subclass that overrides `step`
            must declare it again.
        deterministic: `step` leaves nothing to chance, which makes a search faster.
        symmetries: Other ways to look at any position, from which Expert Iteration learns too.
            Each is an order of the entries of the flattened observation, and one of the actions.
        players: Who is to move. It is empty once the game is over.
        cut_off: The players whom a time limit stopped, so that their position still has a value.
        rng: The source of all chance in `start` and `step`.
    """

    observation_space: Any
    action_space: Any
    env_type: EnvType = EnvType.MULTIAGENT_SEQUENTIAL_ACTION
    num_agents: int = 2
    perfect_information: bool = False
    deterministic: bool = False
    return_range: tuple[float, float] = (-math.inf, math.inf)
    symmetries: Sequence[tuple[np.ndarray, np.ndarray]] = ()

    players: tuple[int, ...] = ()
    cut_off: Collection[int] = ()
    rng: np.random.Generator

    #: The methods that may have changed what is hidden since `resample_secrets` was written.
    _changed_secrets: ClassVar[Sequence[str]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if _is_overridden(cls, "observe", since="perfect_information"):
            cls.perfect_information = False
        if _is_overridden(cls, "step", since="return_range"):
            cls.return_range = Game.return_range
        # The method itself stays, since a further subclass may call it through `super()`.
        cls._changed_secrets = [
            name for name in _SECRET_MAKERS if _is_overridden(cls, name, since="resample_secrets")
        ]

    @abc.abstractmethod
    def start(self) -> None:
        """Set up the first position, and `players`."""

    @abc.abstractmethod
    def step(self, action: Any) -> Sequence[float]:
        """Make a move, update `players`, and give each seat's reward.

        In a simultaneous game `action` has an entry for each seat, None for those not to move.
        """

    @abc.abstractmethod
    def observe(self, player: int) -> Any:
        """What a player sees. It is also asked out of turn, and after the end."""

    def legal_actions(self, player: int) -> Sequence[Any] | None:
        """The moves open to one who is to move: by default all, or those of an observed mask.

        For `MultiDiscrete` and `MultiBinary` actions, give the legal values of each entry, as in
        `[[0, 2], [1]]`. None allows all of those, and is the answer for any other space.
        """
        space, seen = self.action_space, self.observation_space
        if isinstance(seen, gymnasium.spaces.Dict) and ACTION_MASK in seen.spaces:
            mask, name = self.observe(player)[ACTION_MASK], f"The {ACTION_MASK} of {self.name}"
            return legal_moves.from_mask(spaces.from_gym(space), mask, name)
        if not isinstance(space, gymnasium.spaces.Discrete):
            return None
        return range(int(space.start), int(space.start + space.n))

    def resample_secrets(self, player: int) -> None:  # noqa: B027
        """Draw anew, from `rng`, all that a player cannot see, in line with what it has seen.

        A subclass that overrides `observe`, `start` or `reset` does not inherit it.
        """

    def reset(self, seed: int | np.random.Generator | None = None) -> None:
        """Start a game. Without a seed or a generator, chance follows from `set_seed`."""
        self.rng = new_generator() if seed is None else np.random.default_rng(seed)
        self.cut_off = ()
        self.start()

    def copy(self) -> Self:
        """The same position, to be played on apart from this one. Override it for speed."""
        return copying.exact_copy(self)

    def imagine(self, player: int, rng: np.random.Generator) -> Self:
        """A copy that tells a player nothing new: secrets and later chance come from `rng`."""
        self.check_searchable()
        has_own_copy = type(self).copy is not Game.copy
        twin = self.copy() if has_own_copy else copying.exact_copy(self, rng)
        twin.rng = rng
        if not self._changed_secrets:
            twin.resample_secrets(player)
        return twin

    def check_searchable(self) -> None:
        """Refuse a game in which a search would see another player's secrets."""
        if self.perfect_information:
            return
        if type(self).resample_secrets is Game.resample_secrets:
            raise ConfigError(
                f"A search of {self.name} might see what its player cannot. If nothing is hidden, "
                "pass perfect_information=True to generate_task. Otherwise write it as a Game "
                "with resample_secrets(player)."
            )
        if self._changed_secrets:
            base = _declarer(type(self), "resample_secrets").__name__
            raise ConfigError(
                f"A search of {self.name} might see what its player cannot: it overrides "
                f"{' and '.join(self._changed_secrets)}, so it may hide other things than {base}. "
                "Give it a resample_secrets(player) of its own. If the inherited one still fits, "
                f"write `resample_secrets = {base}.resample_secrets` in the class, and if nothing "
                "is hidden, `perfect_information = True`."
            )

    def playout(self, chance: random.Random, max_moves: float = math.inf) -> Sequence[float]:
        """Each seat's return from uniformly random moves. This position stays as it is."""
        game, returns = self.copy(), [0.0] * self.num_agents
        while game.players and max_moves > 0:
            actions = {p: chance.choice(game.legal_actions(p) or ()) for p in game.players}
            rewards = game.step(game.joint_action(actions))
            returns = [total + reward for total, reward in zip(returns, rewards, strict=True)]
            max_moves -= 1
        return returns

    def joint_action(self, actions: dict[int, Any]) -> Any:
        """What `step` takes, from the move of each of `players`."""
        if self.env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION:
            return tuple(actions.get(seat) for seat in range(self.num_agents))
        return actions[self.players[0]]

    def describe(self, player: int | None = None) -> str:
        """The position in text, as a player may see it, or by default as an onlooker does."""
        seats = range(self.num_agents) if player is None else [player]
        return "\n".join(f"Player {seat} sees {self.observe(seat)}" for seat in seats)

    def draw(self) -> np.ndarray:
        """The position as a uint8 picture of shape (height, width, 3). By default its text."""
        return drawing.text_picture(self.describe())

    def close(self) -> None:  # noqa: B027
        """Release what it holds."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def unwrapped(self) -> "Game":
        return self

    def _position_key(self) -> Hashable | None:
        """Equal only for games that go on alike. None if that cannot be told."""
        return copying.state_key(self)


def read_rewards(game: Game, given: Any, place: str = "") -> tuple[float, ...]:
    """What a game's `step` returned, as one number for each seat."""
    try:
        rewards = () if isinstance(given, Mapping) else tuple(map(float, given))
    except (TypeError, ValueError):
        rewards = ()
    if len(rewards) != game.num_agents:
        raise EnvError(
            f"{place or f'In {game.name}'}, step gave {given!r}: give a reward for each seat, in a "
            "list."
        )
    return rewards


class SmallGame(Game):
    """A built-in game. Its attributes are immutable values, so a shallow copy is a whole one."""

    def __init__(self) -> None:
        self.reset(0)

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__module__.startswith("garage_lite."):  # A user's may have more to it.
            cls.symmetries = vars(cls).get("symmetries", ())
            for name in ("copy", "playout"):
                if getattr(cls, name).__module__.startswith("garage_lite."):
                    setattr(cls, name, getattr(Game, name))

    def _illegal(self, action: Any) -> IllegalMoveError:
        if not self.players:
            return IllegalMoveError(f"This game of {self.name} is over: call reset().")
        legal = list(self.legal_actions(self.players[0]) or ())
        return IllegalMoveError(f"{action!r} is not a legal move of {self.name} now: use {legal}.")
