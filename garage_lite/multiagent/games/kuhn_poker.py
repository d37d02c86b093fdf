"""Kuhn poker (Kuhn 1950)."""

from collections.abc import Sequence

import numpy as np

from garage_lite import spaces
from garage_lite.multiagent.games.game import SmallGame

_CARDS = ("Jack", "Queen", "King")
_MOVES = ("pass", "bet")
#: The sequences of moves that end in a showdown, each with what the better card wins.
_SHOWDOWNS = {(0, 0): 1.0, (1, 1): 2.0, (0, 1, 1): 2.0}
#: The sequences that end in a fold, each with the seat that wins the other's ante.
_WINNERS_BY_FOLD = {(1, 0): 0, (0, 1, 0): 1}


class KuhnPoker(SmallGame):
    """Each player antes 1 and gets one of three cards. Action 0 checks or folds; 1 bets or calls.

    An observation is one-hot in the seat (2), the player's card (3) and each move so far (3 x 2).

    Attributes:
        cards: Each seat's card, from 0 (Jack) to 2 (King).
        history: The moves so far.
    """

    observation_space = spaces.Box(0, 1, (11,), np.int8)
    action_space = spaces.Discrete(2)
    deterministic = True

    def start(self) -> None:
        self.cards = tuple(self.rng.permutation(3)[:2].tolist())
        self.history: tuple[int, ...] = ()
        self.players = (0,)

    def step(self, action: int) -> Sequence[float]:
        if not self.players or action not in (0, 1):
            raise self._illegal(action)
        history = self.history = (*self.history, int(action))
        if history not in _SHOWDOWNS and history not in _WINNERS_BY_FOLD:
            self.players = (len(history) % 2,)
            return 0.0, 0.0
        self.players = ()
        winner = _WINNERS_BY_FOLD.get(history, self.cards.index(max(self.cards)))
        stake = _SHOWDOWNS.get(history, 1.0)
        return (-stake, stake) if winner else (stake, -stake)

    def legal_actions(self, player: int) -> Sequence[int]:
        return 0, 1

    def observe(self, player: int) -> np.ndarray:
        observation = np.zeros(11, np.int8)
        observation[player] = observation[2 + self.cards[player]] = 1
        for turn, action in enumerate(self.history):
            observation[5 + 2 * turn + action] = 1
        return observation

    def resample_secrets(self, player: int) -> None:
        own = self.cards[player]
        other = (own + int(self.rng.integers(1, 3))) % 3
        self.cards = (other, own) if player else (own, other)

    def describe(self, player: int | None = None) -> str:
        is_open = player is None or self.history in _SHOWDOWNS
        seats = [seat for seat in (0, 1) if is_open or seat == player]
        hands = [f"Player {seat} holds the {_CARDS[self.cards[seat]]}." for seat in seats]
        moves = ", ".join(_MOVES[action] for action in self.history) or "none"
        return "\n".join([*hands, f"Moves so far: {moves}. (0 is pass, 1 is bet.)"])
