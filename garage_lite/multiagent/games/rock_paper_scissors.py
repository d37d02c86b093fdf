"""Repeated rock-paper-scissors."""

from collections.abc import Sequence

import numpy as np

from garage_lite import spaces
from garage_lite.core.settings import Count, check
from garage_lite.multiagent.games.game import EnvType, SmallGame

_MOVES = ("rock", "paper", "scissors")
#: Both seats' rewards, by (first seat's move - second seat's move) % 3.
_REWARDS = ((0.0, 0.0), (1.0, -1.0), (-1.0, 1.0))


class RockPaperScissors(SmallGame):
    """Actions 0, 1 and 2 are rock, paper and scissors. A round gives 1, 0 or -1.

    An observation has, for each of the last `recall` rounds with the newest first, the player's own
    move and the opponent's, one-hot. Its last entry is the share of the rounds played so far.
    """

    env_type = EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
    action_space = spaces.Discrete(3)
    perfect_information = deterministic = True

    def __init__(self, rounds: int = 10, recall: int = 3) -> None:
        self.rounds = check("rounds", rounds, Count)
        self.recall = check("recall", recall, Count)
        self.observation_space = spaces.Box(0, 1, (6 * self.recall + 1,), np.float32)
        super().__init__()

    def start(self) -> None:
        self._recent: tuple[tuple[int, int], ...] = ()
        self._n_played = 0
        self.players = (0, 1)

    def step(self, action: Sequence[int]) -> Sequence[float]:
        is_pair = hasattr(action, "__len__") and len(action) == 2
        if not (self.players and is_pair and action[0] in (0, 1, 2) and action[1] in (0, 1, 2)):
            raise self._illegal(action)
        first, second = map(int, action)
        self._recent = ((first, second), *self._recent[: self.recall - 1])
        self._n_played += 1
        if self._n_played == self.rounds:
            self.players = ()
        return _REWARDS[(first - second) % 3]

    def legal_actions(self, player: int) -> Sequence[int]:
        return 0, 1, 2

    def observe(self, player: int) -> np.ndarray:
        observation = np.zeros(6 * self.recall + 1, np.float32)
        for age, moves in enumerate(self._recent):
            observation[6 * age + moves[player]] = observation[6 * age + 3 + moves[1 - player]] = 1
        observation[-1] = self._n_played / self.rounds
        return observation

    def describe(self, player: int | None = None) -> str:
        if not self._recent:
            return f"{self.rounds} rounds. 0 is rock, 1 is paper, 2 is scissors."
        first, second = (_MOVES[move] for move in self._recent[0])
        return f"Round {self._n_played} of {self.rounds}: {first} against {second}."
