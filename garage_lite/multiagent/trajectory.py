"""The record of a finished game, and each player's transitions in it."""

from typing import NamedTuple

import numpy as np

from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.multiagent.games.legal_moves import LegalActions


class Timestep(NamedTuple):
    """One move, or in a simultaneous game one move of each player.

    Attributes:
        observation: What each seat saw before the move.
        action: The move. In a simultaneous game it has an entry for each seat.
        reward: Each seat's reward for the move.
        succ_observation: What each seat saw after the move.
        done: Whether the game is over, by its rules or by a time limit.
        acting_agents: The seats that moved.
        legal_actions: The legal moves of each seat that moved.
        info: What each agent that moved put into its `Turn.info`, by seat.
    """

    observation: tuple[Observation, ...]
    action: Action
    reward: tuple[float, ...]
    succ_observation: tuple[Observation, ...]
    done: bool
    acting_agents: tuple[int, ...]
    legal_actions: dict[int, LegalActions]
    info: dict[int, Info]


class Transition(NamedTuple):
    """One player's experience from one of its turns to its next turn, or to the end of the game.

    Attributes:
        reward: The sum of the player's rewards in between, also for the other players' moves.
        done: Whether this is the player's last transition of the game.
        truncated: Whether a time limit ended the game, so that `succ_observation` still has a
            value.
        succ_legal_actions: The legal moves at the next turn. Empty if the rules ended the game.
    """

    observation: Observation
    action: Action
    reward: float
    succ_observation: Observation
    done: bool
    truncated: bool
    legal_actions: LegalActions
    succ_legal_actions: LegalActions
    info: Info


class GameRecord(list[Timestep]):
    """A whole game, as the list of its timesteps.

    Attributes:
        cut_off: The seats that a time limit stopped, each with its legal moves at that point.
        frames: A picture of each position, if `run_episode` was asked for pictures.
    """

    def __init__(self, num_agents: int, *, is_simultaneous: bool = False) -> None:
        super().__init__()
        self.num_agents = num_agents
        self._is_simultaneous = is_simultaneous
        self.cut_off: dict[int, LegalActions] = {}
        self.frames: list[np.ndarray] = []

    def __repr__(self) -> str:
        return f"GameRecord(steps={len(self)}, returns={self.returns.tolist()})"

    @property
    def returns(self) -> np.ndarray:
        """The sum of each seat's rewards."""
        return np.array([step.reward for step in self]).reshape(-1, self.num_agents).sum(axis=0)

    @property
    def scores(self) -> np.ndarray:
        """1 for the seat with the highest return and 0 for the others. Tied seats share the 1."""
        returns = self.returns
        is_best = returns >= returns.max() - 1e-9
        return np.asarray(is_best / is_best.sum())

    @property
    def winner(self) -> int | None:
        """The seat with the highest return, or None after a draw."""
        scores = self.scores
        return int(scores.argmax()) if scores.max() == 1 else None

    def transitions(self, player: int) -> list[Transition]:
        """What one player learns from. Rewards before the player's first move are left out."""
        turns = [t for t, step in enumerate(self) if player in step.acting_agents]
        transitions = []
        for start, end in zip(turns, [*turns[1:], len(self)], strict=False):
            step = self[start]
            is_last = end == len(self)
            next_legal = (
                self.cut_off.get(player, ()) if is_last else self[end].legal_actions[player]
            )
            transitions.append(
                Transition(
                    observation=step.observation[player],
                    action=step.action[player] if self._is_simultaneous else step.action,
                    reward=sum(later.reward[player] for later in self[start:end]),
                    succ_observation=self[end - 1].succ_observation[player],
                    done=is_last,
                    truncated=is_last and player in self.cut_off,
                    legal_actions=step.legal_actions[player],
                    succ_legal_actions=next_legal,
                    info=step.info[player],
                )
            )
        return transitions


#: A former name. Stored pickles call this by its full name, so it must stay here.
Trajectory = GameRecord
