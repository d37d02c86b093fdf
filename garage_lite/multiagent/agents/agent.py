"""What an agent is asked, and what it is told."""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np

from garage_lite.core import ConfigError, Configurable, EnvSpec, configurable, naming, new_generator
from garage_lite.multiagent.games.game import Game
from garage_lite.multiagent.trajectory import GameRecord, Transition

if TYPE_CHECKING:
    from garage_lite.multiagent.search.workers import SearchWorkers


@dataclasses.dataclass(slots=True)
class Turn:
    """A move to be chosen.

    Attributes:
        legal_actions: As `Game.legal_actions` gives them.
        rng: The game's generator for agents, which the seed of the games fixes.
        number: How many moves this seat has made.
        training: The agent will learn from this game.
        memory: The agent's own, for this seat until the game ends.
        info: What the agent puts here is kept in the trajectory.
    """

    observation: Any
    legal_actions: Sequence[Any] | None
    rng: np.random.Generator
    player: int = 0
    number: int = 0
    training: bool = False
    memory: dict[str, Any] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)
    _game: Game | None = None
    _workers: "SearchWorkers | None" = None
    #: The game so far.
    _trajectory: GameRecord | None = None
    #: One for all seats of a game, where a search keeps its tree under its agent's id.
    _kept: dict[int, object] = field(default_factory=dict)

    def imagine(self, rng: np.random.Generator | None = None) -> Game:
        """A copy of the game to plan in, with all that this player cannot know drawn anew."""
        if self._game is None:
            raise ConfigError(
                "This agent needs the game, and not only an observation: seat it with "
                "task.run_episode, or call its search(game)."
            )
        return self._game.imagine(self.player, self.rng.spawn(1)[0] if rng is None else rng)

    def describe(self) -> str:
        """The position in text, as this player may see it."""
        return str(self.observation) if self._game is None else self._game.describe(self.player)


class GameAgent:
    """The base for your own. Write `act`, or `act_batch` for all of a `Turn`, and maybe `learn`.

    Attributes:
        progress: How far `SelfPlay` is with its training, from 0 to 1, for schedules.
    """

    name: Any = None
    progress: float | None = None

    def __init__(self, task: Any = None, *, name: str | None = None) -> None:
        """`task` is for subclasses that have no constructor, so that all agents are made alike."""
        self.name = name

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "act" in vars(cls) and "act_batch" not in vars(cls):  # An inherited one would skip it.
            cls.act_batch = GameAgent.act_batch  # type: ignore[method-assign]
        if not naming.is_defined_with(cls, "action_probabilities", "act", "act_batch"):
            # The inherited ones are those of another way to act.
            cls.action_probabilities = GameAgent.action_probabilities  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={name_of(self)!r})"

    def act(self, observation: Any, legal_actions: Sequence[Any] | None = None) -> Any:
        """One move."""
        # The nearest `act_batch` that does not lead back to `act`.
        found = (vars(base).get("act_batch") for base in type(self).__mro__)
        act_batch = next(
            (method for method in found if method not in (None, GameAgent.act_batch)), None
        )
        if act_batch is None:
            raise NotImplementedError(f"{type(self).__name__} needs the method act or act_batch.")
        return act_batch(self, [Turn(observation, legal_actions, new_generator())])[0]

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Any]:
        """A move for each of its turns, in all the games and seats that are waiting for it."""
        return [self.act(turn.observation, turn.legal_actions) for turn in turns]

    def action_probabilities(self, turns: Sequence[Turn]) -> Sequence[Sequence[float]] | None:
        """For each turn, how likely it is to take each of `legal_actions` outside training.

        Exact exploitability needs them. They may depend only on a turn's `observation`,
        `legal_actions`, `player` and `number`, so an agent that searches or remembers gives None.
        A subclass that overrides `act` or `act_batch` does not inherit them.
        """
        return None

    def learn(self, transition: Transition) -> None:
        """Take one transition of a training game. They come in order, once that game is over."""

    def learn_episodes(self, episodes: Sequence[Sequence[Transition]]) -> None:
        """Take the games that were played together, with one episode for each seat that it had."""
        for episode in episodes:
            for transition in episode:
                self.learn(transition)

    def take_metrics(self) -> dict[str, float]:
        """Columns for the run's log, about what it has learned since the last call."""
        return {}

    def freeze(self) -> "GameAgent":
        """An agent that plays as this one does now, whatever this one learns later."""
        return copy.deepcopy(self)

    def restart(self) -> None:
        """Forget what was learned, before one of PSRO's best responses. By default it goes on."""

    def has_updated(self) -> bool:
        """Whether its games since `restart` have changed how it plays. PSRO waits for that."""
        return True

    def check_task(self, task: Any) -> None:
        """Raise an error if it cannot play there."""


@configurable
class BuiltInAgent(GameAgent, Configurable):
    """An agent that is its arguments and its state, and so is stored without code.

    Attributes:
        task: A `Task`, or its `spec`.
    """

    task: Any = field(default=None, kw_only=False)
    name: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        spec = getattr(self.task, "spec", self.task)
        if not isinstance(spec, EnvSpec | None):
            raise ConfigError(
                f"{type(self).__name__} takes a task from generate_task first, not {self.task!r}."
            )
        self._spec = spec
        self.name = name_of(self)

    @property
    def env_spec(self) -> EnvSpec:
        if self._spec is None:
            raise ConfigError(f"{type(self).__name__} needs a task from generate_task first.")
        return self._spec

    def freeze(self) -> GameAgent:
        # A user's subclass may act in its own way, which only a whole copy keeps.
        return self._frozen() if naming.public_name(type(self)) else super().freeze()

    def _frozen(self) -> GameAgent:
        return copy.deepcopy(self)

    def _portable_arguments(self) -> dict[str, Any]:
        arguments = self.arguments()
        return {**arguments, "task": self._spec} if "task" in arguments else arguments

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        memo[id(self.task)] = self.task
        return super().__deepcopy__(memo)


def name_of(agent: GameAgent) -> str:
    return str(agent.name or type(agent).__name__)
