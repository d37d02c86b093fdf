"""`GameAgent`, the base class of whatever plays a game, and the `Turn` that it is asked about."""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np

from garage_lite.core import ConfigError, Configurable, EnvSpec, configurable, naming, new_generator
from garage_lite.core.hints import explains_keywords
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.multiagent.games.game import Game
from garage_lite.multiagent.games.legal_moves import LegalActions
from garage_lite.multiagent.trajectory import GameRecord, Transition

if TYPE_CHECKING:
    from garage_lite.multiagent.search.workers import SearchWorkers
    from garage_lite.multiagent.task import Task

#: The default of a field that is never None once the agent is built, because its constructor
#: fills it in or raises an error. Type checkers can thus treat the field as always present.
UNSET: Any = None


@runtime_checkable
class TaskLike(Protocol):
    """What agents read of a `Task`. They cannot import that class, because it imports them."""

    name: str
    env: Game
    spec: EnvSpec
    num_agents: int


@dataclasses.dataclass(slots=True)
class Turn:
    """All that an agent gets when it is to choose a move.

    Attributes:
        legal_actions: As `Game.legal_actions` gives them.
        rng: The generator that agents should draw from, so that the seed of the games fixes them.
        player: The agent's seat.
        number: How many moves this seat has made.
        training: Whether the agent will learn from this game, and so should explore.
        memory: A dict for the agent's own use, which lasts for this seat until the game ends.
        info: What the agent puts here is kept in the game's record.
    """

    observation: Observation
    legal_actions: LegalActions
    rng: np.random.Generator
    player: int = 0
    number: int = 0
    training: bool = False
    memory: dict[str, Any] = field(default_factory=dict)
    info: Info = field(default_factory=dict)
    _game: Game | None = None
    _workers: "SearchWorkers | None" = None
    #: The game so far.
    _trajectory: GameRecord | None = None
    #: The search trees that are kept for reuse, by their agent's id. All seats share this dict.
    _kept: dict[int, object] = field(default_factory=dict)

    def imagine(self, rng: np.random.Generator | None = None) -> Game:
        """A copy of the game to plan in, in which all that this player cannot know is redrawn."""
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
    """The base class for your own agents.

    Write `act`, or `act_batch` if you need the whole `Turn`. To learn, also write `learn`.

    Attributes:
        progress: How much of its training `SelfPlay` has done, from 0 to 1, for schedules.
    """

    name: str | None = None
    progress: float | None = None

    def __init__(self, task: "Task | EnvSpec | None" = None, *, name: str | None = None) -> None:
        """`task` is not used. It lets a subclass without a constructor be called like any agent."""
        self.name = name

    def __init_subclass__(cls) -> None:
        """Reset the inherited methods that would bypass the subclass's own way to act."""
        super().__init_subclass__()
        # Games call `act_batch`. That of a base such as `MCTSAgent` would never call the new `act`.
        if "act" in vars(cls) and "act_batch" not in vars(cls):
            cls.act_batch = GameAgent.act_batch  # type: ignore[method-assign]
        # The base's probabilities describe how the base acts, and would give false exploitability.
        if not naming.is_defined_with(cls, "action_probabilities", "act", "act_batch"):
            cls.action_probabilities = GameAgent.action_probabilities  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={name_of(self)!r})"

    @explains_keywords
    def act(self, observation: Observation, legal_actions: LegalActions = None) -> Action:
        """Choose one move. By default it asks `act_batch`."""
        for base in type(self).__mro__:
            act_batch = vars(base).get("act_batch")
            if act_batch not in (None, GameAgent.act_batch):  # The default would call `act` again.
                return act_batch(self, [Turn(observation, legal_actions, new_generator())])[0]
        raise NotImplementedError(f"{type(self).__name__} needs the method act or act_batch.")

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        """Choose a move for each turn. They come from all games and seats that wait for it."""
        return [self.act(turn.observation, turn.legal_actions) for turn in turns]

    def action_probabilities(self, turns: Sequence[Turn]) -> Sequence[Sequence[float]] | None:
        """For each turn, the probability of each of its `legal_actions` outside training.

        Exact exploitability needs these. They may depend only on a turn's `observation`,
        `legal_actions`, `player` and `number`, so an agent that searches or remembers gives None. A
        subclass that overrides `act` or `act_batch` does not inherit this method.
        """
        return None

    def learn(self, transition: Transition) -> None:
        """Learn from one transition. A game's transitions come in order, once it is over."""

    def learn_episodes(self, episodes: Sequence[Sequence[Transition]]) -> None:
        """Learn from games that were played together, with an episode for each seat that it had."""
        for episode in episodes:
            for transition in episode:
                self.learn(transition)

    def take_metrics(self) -> dict[str, float]:
        """Columns for the run's log, such as its losses since the last call."""
        return {}

    def freeze(self) -> "GameAgent":
        """A copy that plays as this agent does now, whatever this agent learns later."""
        return copy.deepcopy(self)

    def restart(self) -> None:
        """Forget what was learned. PSRO calls it before a best response. By default, do nothing."""

    def has_updated(self) -> bool:
        """Whether training has changed its play since `restart`. PSRO archives it only then."""
        return True

    def check_task(self, task: "Task") -> None:
        """Raise an error if the agent cannot play this task."""


@configurable
class BuiltInAgent(GameAgent, Configurable):
    """The base of the library's agents, which are stored as arguments and state, without code.

    Attributes:
        task: A `Task`, or its `spec`.
    """

    task: TaskLike | EnvSpec | None = field(default=None, kw_only=False)
    name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        spec = getattr(self.task, "spec", self.task)  # One of the library's envs will do too.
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
        """What `freeze` gives for a built-in class. It may leave out what only learning needs."""
        return copy.deepcopy(self)

    def _portable_arguments(self) -> dict[str, Any]:
        """A file holds the task's spec in place of the task, whose game may be a user's code."""
        arguments = self.arguments()
        return {**arguments, "task": self._spec} if "task" in arguments else arguments

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self.task)] = self.task  # Copies share the task.
        return super().__deepcopy__(memo)


def name_of(agent: GameAgent) -> str:
    return str(agent.name or type(agent).__name__)


#: A former name. Stored pickles call this by its full name, so it must stay here.
Agent = GameAgent
