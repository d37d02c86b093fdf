"""The record of a game, as a whole and as each player lived it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Timestep(NamedTuple):
    """One move, or in a simultaneous game one move of each player.

    Attributes:
        observation: What each seat saw before it.
        action: The move. In a simultaneous game it has an entry for each seat.
        reward: Each seat's.
        succ_observation: What each seat saw after it.
        done: The game is over, by its rules or by a time limit.
        acting_agents: The seats that moved.
        legal_actions: What was open to each of those, by seat.
        info: What each of those noted about its move, by seat.
    """

    observation: tuple[Any, ...]
    action: Any
    reward: tuple[float, ...]
    succ_observation: tuple[Any, ...]
    done: bool
    acting_agents: tuple[int, ...]
    legal_actions: dict[int, Sequence[Any] | None]
    info: dict[int, dict[str, Any]]


class Transition(NamedTuple):
    """From one of a player's turns to its next, or to the end.

    Attributes:
        reward: The sum of the player's rewards in between.
        done: It is the player's last.
        truncated: And a time limit ended it, so `succ_observation` still has a value.
        succ_legal_actions: Empty after a true end.
    """

    observation: Any
    action: Any
    reward: float
    succ_observation: Any
    done: bool
    truncated: bool
    legal_actions: Sequence[Any] | None
    succ_legal_actions: Sequence[Any] | None
    info: dict[str, Any]


class GameRecord(list[Timestep]):
    """A whole game.

    Attributes:
        cut_off: The seats that a time limit stopped, each with the moves that it had left.
        frames: A picture of each position, if they were asked for.
    """

    def __init__(self, num_agents: int, *, is_simultaneous: bool = False) -> None:
        super().__init__()
        self.num_agents, self._is_simultaneous = num_agents, is_simultaneous
        self.cut_off: dict[int, Sequence[Any] | None] = {}
        self.frames: list[np.ndarray] = []

    def __repr__(self) -> str:
        return f"GameRecord(steps={len(self)}, returns={self.returns.tolist()})"

    @property
    def returns(self) -> np.ndarray:
        """The sum of each seat's rewards."""
        return np.array([step.reward for step in self]).reshape(-1, self.num_agents).sum(axis=0)

    @property
    def scores(self) -> np.ndarray:
        """1 for the seat with the highest return and 0 for the others. Equals share the 1."""
        returns = self.returns
        is_best = returns >= returns.max() - 1e-9
        return np.asarray(is_best / is_best.sum())

    @property
    def winner(self) -> int | None:
        """The seat with the highest return, or None after a draw."""
        scores = self.scores
        return int(scores.argmax()) if scores.max() == 1 else None

    def transitions(self, player: int) -> list[Transition]:
        """Rewards before the player's first move belong to none of them."""
        turns = [t for t, step in enumerate(self) if player in step.acting_agents]
        transitions = []
        for start, end in zip(turns, [*turns[1:], len(self)], strict=False):
            step, is_last = self[start], end == len(self)
            transitions.append(
                Transition(
                    observation=step.observation[player],
                    action=step.action[player] if self._is_simultaneous else step.action,
                    reward=sum(later.reward[player] for later in self[start:end]),
                    succ_observation=self[end - 1].succ_observation[player],
                    done=is_last,
                    truncated=is_last and player in self.cut_off,
                    legal_actions=step.legal_actions[player],
                    succ_legal_actions=self.cut_off.get(player, ())
                    if is_last
                    else self[end].legal_actions[player],
                    info=step.info[player],
                )
            )
        return transitions
