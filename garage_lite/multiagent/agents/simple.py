"""Agents that neither learn nor plan."""

import copy
from collections.abc import Iterable, Sequence, Sized
from dataclasses import field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, configurable, tree
from garage_lite.core.protocols import Action
from garage_lite.core.seeding import draw_seed
from garage_lite.core.whole_state import as_stateful
from garage_lite.multiagent.agents.agent import BuiltInAgent, GameAgent, Turn, name_of
from garage_lite.multiagent.games.game import IllegalMoveError
from garage_lite.multiagent.games.legal_moves import LegalActions, allows

if TYPE_CHECKING:
    from garage_lite.multiagent.task import Task


@configurable
class RandomGameAgent(BuiltInAgent):
    """Takes a uniformly random legal move."""

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        return [self._draw(turn) for turn in turns]

    def action_probabilities(self, turns: Sequence[Turn]) -> Sequence[Sequence[float]] | None:
        counts = (len(listed_moves(turn)) for turn in turns)
        return [[1 / count] * count for count in counts]

    def _draw(self, turn: Turn) -> Action:
        legal = turn.legal_actions
        if legal is not None and _lists_whole_moves(legal):
            return legal[int(turn.rng.integers(len(legal)))]
        space = copy.copy((turn._game or self.env_spec).action_space)
        if legal is not None:
            values = [entry[int(turn.rng.integers(len(entry)))] for entry in legal]
            return np.array(values, space.dtype).reshape(space.shape)
        space.seed(draw_seed(turn.rng))
        return space.sample()


@configurable
class DeterministicAgent(BuiltInAgent):
    """Always takes `action`, or cycles through `actions`, starting anew in each game."""

    action: Action = field(default=None, kw_only=False)
    actions: Sequence[Action] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        has_list = self.actions is not None and len(self.actions) > 0
        if (self.action is not None) == has_list:
            raise ConfigError("DeterministicAgent takes either an action, or a list as actions=.")

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        actions = [self.action] if self.actions is None else self.actions
        return [actions[turn.number % len(actions)] for turn in turns]

    def action_probabilities(self, turns: Sequence[Turn]) -> Sequence[Sequence[float]] | None:
        return one_hot_probabilities(self, turns, self.act_batch(turns))


@configurable
class MixtureAgent(BuiltInAgent):
    """Draws one of `agents` to play each game, in proportion to `weights` or else uniformly."""

    agents: Sequence[GameAgent] = field(default=(), kw_only=False)
    weights: Sequence[float] | None = field(default=None, kw_only=False)

    state_fields: ClassVar[tuple[str, ...]] = ("_agents",)

    def __post_init__(self) -> None:
        super().__post_init__()
        members = self.agents if isinstance(self.agents, Iterable) else ()
        if not members or not all(isinstance(agent, GameAgent) for agent in members):
            raise ConfigError(f"MixtureAgent needs a list of agents, not {self.agents!r}.")
        weights = np.ones(len(self.agents)) if self.weights is None else np.array(self.weights)
        if weights.shape != (len(self.agents),) or not (weights.min() >= 0 and weights.sum() > 0):
            raise ConfigError(
                f"weights must be {len(self.agents)} numbers of at least 0 that are not all 0, "
                f"not {self.weights!r}."
            )
        self.agents = list(self.agents)
        self.weights = weights.tolist()
        self._chances = weights / weights.sum()
        self._agents = [as_stateful(agent) for agent in self.agents]

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        key = f"member of {id(self)}"  # Unique, since a member may be a mixture too.
        for turn in turns:
            if key not in turn.memory:
                turn.memory[key] = self.agents[turn.rng.choice(len(self.agents), p=self._chances)]
        return ask_agents([turn.memory[key] for turn in turns], turns)

    def _frozen(self) -> GameAgent:
        members = [agent.freeze() for agent in self.agents]
        return MixtureAgent(self.task, members, self.weights, name=self.name)

    def check_task(self, task: "Task") -> None:
        for agent in self.agents:
            agent.check_task(task)


@configurable
class HumanAgent(BuiltInAgent):
    """Shows the position in the terminal, and asks until it gets a legal move."""

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        return [self._ask(turn) for turn in turns]

    def _ask(self, turn: Turn) -> Action:
        print(f"\n{turn.describe()}")
        legal = turn.legal_actions
        is_listed = legal is not None and _lists_whole_moves(legal)
        space = None if is_listed else spaces.from_gym((turn._game or self.env_spec).action_space)
        choices = f"numbers for {space}" if legal is None else ", ".join(map(str, legal))
        while True:
            answer = input(f"Player {turn.player}, your move ({choices}): ").strip()
            if (action := _read_move(answer, legal, space)) is not None:
                return action
            print(f"{answer!r} is not a legal move.")


def ask_agents(agents: Sequence[GameAgent], turns: Sequence[Turn]) -> list[Action]:
    """The move of each turn's agent. Each agent is called once, with all of its turns."""
    places: dict[int, list[int]] = {}  # The positions of each agent's turns, by its id.
    for place, agent in enumerate(agents):
        places.setdefault(id(agent), []).append(place)
    actions: list[Action] = [None] * len(turns)
    for own in places.values():
        agent = agents[own[0]]
        chosen = agent.act_batch([turns[place] for place in own])
        if not isinstance(chosen, Sized) or len(chosen) != len(own):
            raise ConfigError(
                f"{agent!r} got {len(own)} turns, but act_batch gave {chosen!r}. Return a list "
                "with one move for each turn."
            )
        for place, action in zip(own, chosen, strict=True):
            actions[place] = action
    return actions


def listed_moves(turn: Turn) -> Sequence[int]:
    """A turn's legal moves, for `action_probabilities`. They must be `Discrete`."""
    legal = turn.legal_actions
    if legal is None or not _lists_whole_moves(legal):
        raise ConfigError("action_probabilities needs a list of legal moves that are Discrete.")
    return legal


def one_hot_probabilities(
    agent: GameAgent, turns: Sequence[Turn], actions: Sequence[Action]
) -> list[list[float]]:
    """The `action_probabilities` of an agent that is sure to take these actions."""
    rows = []
    for turn, action in zip(turns, actions, strict=True):
        rows.append([float(move == np.squeeze(action)) for move in listed_moves(turn)])
        if not any(rows[-1]):
            raise IllegalMoveError(
                f"{name_of(agent)} (player {turn.player}) would choose the illegal move "
                f"{action!r}. The legal moves are {list(listed_moves(turn))}."
            )
    return rows


def _lists_whole_moves(legal: Sequence[Action]) -> bool:
    """Whether the list holds `Discrete` moves, and not the legal values of an action's entries."""
    return not np.iterable(legal[0])


def _read_move(text: str, legal: LegalActions, space: spaces.Space | None) -> Action | None:
    """The move that a person typed, or None if it is not legal. Listed moves need no `space`."""
    if space is None:
        return next((action for action in legal or () if str(action) == text), None)
    try:
        numbers = np.array(text.replace(",", " ").split(), float)
        action = tree.copy(space.unflatten(numbers))
        if isinstance(action, np.ndarray):
            action = action.astype(space.dtype)
    except ValueError:
        return None
    return action if space.contains(action) and allows(space, legal, action) else None


#: A former name. Stored pickles call this by its full name, so it must stay here.
RandomAgent = RandomGameAgent
