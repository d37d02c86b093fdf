"""Ways to choose a learner's opponents (Hernandez et al. 2019)."""

import abc
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar, Literal

import numpy as np

from garage_lite.core import ConfigError, Configurable, configurable
from garage_lite.core.settings import Count, Fraction, check
from garage_lite.core.state import HasState
from garage_lite.core.whole_state import as_stateful
from garage_lite.multiagent.agents.agent import GameAgent, name_of
from garage_lite.multiagent.agents.names import agents_named
from garage_lite.multiagent.agents.simple import MixtureAgent
from garage_lite.multiagent.exploitability.draws import NotExactError
from garage_lite.multiagent.exploitability.game_tree import cached_tree
from garage_lite.multiagent.exploitability.values import Strategy, expected_returns, strategy_of
from garage_lite.multiagent.games.game import IllegalMoveError
from garage_lite.multiagent.ranking.matches import Match, require_two_players
from garage_lite.multiagent.ranking.nash import compute_nash_averaging
from garage_lite.multiagent.task import Task

#: Plays the given number of games of one agent against another.
Referee = Callable[[GameAgent, GameAgent, int], Match]
_GAMES_IN_A_MATCHUP = 200


@configurable
class Scheme(Configurable, abc.ABC):
    """The base class for your own schemes. A subclass needs only `weights`."""

    #: Whether each archived agent is trained from nothing, with schedules of its own.
    restarts_learner: ClassVar[bool] = False

    @abc.abstractmethod
    def weights(self, n_archived: int) -> np.ndarray:
        """How often to meet each archived agent, oldest first, and last the learner itself."""

    def draw(
        self, learner: GameAgent, archive: Sequence[GameAgent], count: int, rng: np.random.Generator
    ) -> list[GameAgent]:
        """Choose `count` opponents. By default they are drawn by `weights`."""
        weights = np.asarray(self.weights(len(archive)), float)
        places = rng.choice(len(archive) + 1, count, p=weights / weights.sum()).tolist()
        return [learner if place == len(archive) else archive[place] for place in places]

    def prepare(self, task: Task) -> None:
        """Called once, with the task that it will be used on."""

    def update(self, archive: Sequence[GameAgent], referee: Referee) -> None:
        """Called when the archive has grown."""

    def result(self, learner: GameAgent, archive: Sequence[GameAgent]) -> GameAgent:
        """The agent that the training has made so far."""
        return learner


@configurable
class NaiveSelfPlay(Scheme):
    """The learner takes every seat, and learns from all of them."""

    def weights(self, n_archived: int) -> np.ndarray:
        return np.append(np.zeros(n_archived), 1.0)


@configurable
class DeltaUniformSelfPlay(Scheme):
    """The learner meets each archived agent, and itself, equally often (Bansal et al. 2018).

    Attributes:
        delta: The share of the archive to leave out, oldest first. 1 is naive self-play.
    """

    delta: Fraction = field(default=0.0, kw_only=False)

    def weights(self, n_archived: int) -> np.ndarray:
        n_left_out = math.ceil(round(self.delta * n_archived, 9))
        return (np.arange(n_archived + 1) >= n_left_out).astype(float)


@configurable
class DeltaLimitUniformSelfPlay(DeltaUniformSelfPlay):
    """The learner meets the k-th newest agent in proportion to 1 / k².

    Under uniform draws the oldest agents are met most often, having been there longest. These
    weights have a finite sum, so that over a long run every agent is met equally often.
    """

    def weights(self, n_archived: int) -> np.ndarray:
        return np.asarray(super().weights(n_archived) / np.arange(n_archived + 1, 0, -1) ** 2)


@configurable
class PSRO(Scheme):
    """Policy-space response oracles (Lanctot et al. 2017), for two players.

    Each new agent is a best response to the maximum-entropy equilibrium of the archive. The result
    of the run is that mixture.

    Attributes:
        episodes_per_matchup: How many games measure each pair of archived agents. Noise in these
            measurements makes the result exploitable. So "auto" computes the payoffs from the
            game's tree wherever exploitability would be exact, and plays 200 games elsewhere.
        payoffs: Half of the mean difference in return, for the row's agent against the column's.
        equilibrium: The weight of each archived agent.
    """

    episodes_per_matchup: Count | Literal["auto"] = _GAMES_IN_A_MATCHUP

    restarts_learner = True
    state_fields: ClassVar[tuple[str, ...]] = ("payoffs", "equilibrium")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.episodes_per_matchup != "auto":
            name = 'episodes_per_matchup, unless it is "auto",'
            self.episodes_per_matchup = check(name, self.episodes_per_matchup, Count)
        self.payoffs, self.equilibrium = np.zeros((0, 0)), np.zeros(0)

    def weights(self, n_archived: int) -> np.ndarray:
        return np.append(self.equilibrium, 0.0)

    def prepare(self, task: Task) -> None:
        require_two_players(task, "PSRO")
        self._task = task

    def update(self, archive: Sequence[GameAgent], referee: Referee) -> None:
        n_known = len(self.payoffs)
        payoffs = np.pad(self.payoffs, (0, len(archive) - n_known))
        margin_of = self._margins(archive, referee)
        for new in range(n_known, len(archive)):
            for old in range(new):
                margin = margin_of(new, old)
                payoffs[new, old], payoffs[old, new] = margin / 2, -margin / 2
        self.equilibrium, _ = compute_nash_averaging(payoffs)
        self.payoffs = payoffs

    def result(self, learner: GameAgent, archive: Sequence[GameAgent]) -> GameAgent:
        played = np.flatnonzero(self.equilibrium).tolist()
        members, weights = [archive[i] for i in played], self.equilibrium[played].tolist()
        return MixtureAgent(self._task, members, weights, name=name_of(learner))

    def _margins(
        self, archive: Sequence[GameAgent], referee: Referee
    ) -> Callable[[int, int], float]:
        """By how much one archived agent's return exceeds another's, in the mean of both seats."""
        n_games = self.episodes_per_matchup

        def margin(one: int, other: int) -> float:
            if n_games != "auto":
                return referee(archive[one], archive[other], n_games).margin
            try:
                tree, pair = cached_tree(self._task), (strategy(one), strategy(other))
                first, second = expected_returns(tree, pair), expected_returns(tree, pair[::-1])
            except (NotExactError, IllegalMoveError):  # Real games may never reach that move.
                return referee(archive[one], archive[other], _GAMES_IN_A_MATCHUP).margin
            return float(first[0] - first[1] + second[1] - second[0]) / 2

        @functools.cache
        def strategy(place: int) -> Strategy:
            return strategy_of(archive[place], cached_tree(self._task))

        return margin


@configurable
class FixedOpponent(Scheme):
    """The learner meets one agent that does not learn, or each agent of a list equally often."""

    # This takes whatever `agents_named` does, and `prepare` turns it into a list of agents.
    opponent: Any = field(kw_only=False)

    state_fields: ClassVar[tuple[str, ...]] = ("_opponents",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._opponents: list[HasState] = []

    def weights(self, n_archived: int) -> np.ndarray:
        return np.zeros(n_archived + 1)

    def draw(
        self, learner: GameAgent, archive: Sequence[GameAgent], count: int, rng: np.random.Generator
    ) -> list[GameAgent]:
        return [self.opponent[place] for place in rng.integers(len(self.opponent), size=count)]

    def prepare(self, task: Task) -> None:
        self.opponent = agents_named(self.opponent, task)
        if not self.opponent:
            raise ConfigError("FixedOpponent needs at least one agent.")
        self._opponents = [as_stateful(agent) for agent in self.opponent]


BY_NAME: dict[str, type[Scheme]] = {
    "naive": NaiveSelfPlay,
    "delta-uniform": DeltaUniformSelfPlay,
    "delta-limit-uniform": DeltaLimitUniformSelfPlay,
    "psro": PSRO,
    "fixed": FixedOpponent,
}
