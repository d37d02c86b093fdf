"""Connect Four and tic-tac-toe, on bitboards.

A bitboard is an integer with a bit for each cell: cell (i, j) of an observation's plane is bit 8 i
+ j. The unused bits of each byte keep a line from wrapping round the board's edge, and let NumPy
unpack a position in one call.
"""

import abc
import math
import random
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.multiagent.games import drawing
from garage_lite.multiagent.games.game import SmallGame

_NO_REWARDS = (0.0, 0.0)
_REWARDS_FOR_WINNER = ((1.0, -1.0), (-1.0, 1.0))


class _BoardGame(SmallGame):
    """Two players place stones. The first to complete a line gets 1, and the other -1."""

    observation_space: spaces.Box
    perfect_information = deterministic = True
    return_range = (-1.0, 1.0)

    #: The bitboard of all cells.
    _cells: ClassVar[int]
    #: For each action, the bitboard of the cells that it can fill: a column, or a single cell.
    _slots: ClassVar[tuple[int, ...]]
    #: For each action, the lowest cell of its slot.
    _floors: ClassVar[tuple[int, ...]]

    def start(self) -> None:
        self.players = (0,)
        self._stones = (0, 0)  # Each seat's bitboard.
        self._open = tuple(range(len(self._slots)))  # The actions whose slots are not full.

    def step(self, action: int) -> Sequence[float]:
        if action not in self._open:
            raise self._illegal(action)
        (player,) = self.players
        first, second = self._stones
        slot = self._slots[action]
        # Adding the floor carries up through the slot's stones, to its lowest empty cell.
        cell = ((first | second) & slot) + self._floors[action]
        self._stones = (first, second | cell) if player else (first | cell, second)
        if self._has_line(self._stones[player]):
            self.players = self._open = ()
            return _REWARDS_FOR_WINNER[player]
        if not cell << 1 & slot:  # That was the slot's top cell.
            self._open = tuple([other for other in self._open if other != action])
        self.players = (1 - player,) if self._open else ()
        return _NO_REWARDS

    def legal_actions(self, player: int) -> Sequence[int]:
        return self._open

    def observe(self, player: int) -> np.ndarray:
        """Three planes: the empty cells, the player's own stones, and the opponent's."""
        own, other = self._stones[player], self._stones[1 - player]
        _, n_bytes, n_bits = self.observation_space.shape
        planes = (self._cells ^ own ^ other) | own << 8 * n_bytes | other << 16 * n_bytes
        packed = np.ndarray((3, n_bytes, 1), np.uint8, planes.to_bytes(3 * n_bytes, "little"))
        return np.unpackbits(packed, axis=2, count=n_bits, bitorder="little").view(np.int8)

    def playout(self, chance: random.Random, max_moves: float = math.inf) -> Sequence[float]:
        """Like `step` in a loop, but inlined, because a search spends most of its time here."""
        if not self.players:
            return _NO_REWARDS
        (player,) = self.players
        moves = list(self._open)
        own, other = self._stones[player], self._stones[1 - player]
        # Local variables are faster to read than attributes.
        slots, floors, has_line, draw = self._slots, self._floors, self._has_line, chance.random
        n_empty = self._cells.bit_count() - (own | other).bit_count()
        for _ in range(int(min(max_moves, n_empty))):
            action = moves[int(draw() * len(moves))]
            slot = slots[action]
            cell = ((own | other) & slot) + floors[action]
            own |= cell
            if has_line(own):
                return _REWARDS_FOR_WINNER[player]
            if not cell << 1 & slot:
                moves.remove(action)
            own, other, player = other, own, 1 - player
        return _NO_REWARDS

    def draw(self) -> np.ndarray:
        return drawing.board_picture(self._owners())

    def _owners(self) -> np.ndarray:
        """The board as people look at it: 0 for an empty cell, and else the seat plus 1."""
        return self.observe(0).argmax(axis=0)

    @staticmethod
    @abc.abstractmethod
    def _has_line(stones: int) -> int:
        """Nonzero if this bitboard has a winning line."""


class ConnectFour(_BoardGame):
    """An action is a column. Observations are indexed by plane, column, and row from the bottom."""

    observation_space = spaces.Box(0, 1, (3, 7, 6), np.int8)
    action_space = spaces.Discrete(7)
    # The board mirrored from left to right.
    symmetries = ((np.arange(126).reshape(3, 7, 6)[:, ::-1].ravel(), np.arange(7)[::-1]),)

    _floors = tuple(1 << 8 * column for column in range(7))
    _slots = tuple(floor * 0b111111 for floor in _floors)
    _cells = sum(_slots)

    def describe(self, player: int | None = None) -> str:
        rows = [" ".join(".XO"[owner] for owner in row) for row in self._owners()]
        return "\n".join([*rows, "0 1 2 3 4 5 6"])

    def _owners(self) -> np.ndarray:
        return super()._owners().T[::-1]

    @staticmethod
    def _has_line(stones: int) -> int:
        # First find pairs of neighbours in each direction, and then two such pairs in a row.
        up, across = stones & stones >> 1, stones & stones >> 8
        falling, rising = stones & stones >> 7, stones & stones >> 9
        return (
            up & up >> 2
            or across & across >> 16
            or falling & falling >> 14
            or rising & rising >> 18
        )


def _rotations_and_mirrors(planes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The seven other orientations of a square board whose cells are its actions."""
    views = [np.rot90(side, k, (1, 2)) for side in (planes, planes.mT) for k in range(4)]
    return [(view.ravel(), view[0].ravel()) for view in views[1:]]


class TicTacToe(_BoardGame):
    """The action 3 r + c marks row r, column c. Observations are indexed by plane, row, column."""

    observation_space = spaces.Box(0, 1, (3, 3, 3), np.int8)
    action_space = spaces.Discrete(9)
    symmetries = _rotations_and_mirrors(np.arange(27).reshape(3, 3, 3))

    _floors = _slots = tuple(1 << 8 * row + column for row in range(3) for column in range(3))
    _cells = sum(_slots)

    def describe(self, player: int | None = None) -> str:
        """The board as text, where an empty cell shows the action that marks it."""
        marks = [f"{action}XO"[owner] for action, owner in enumerate(self._owners().ravel())]
        return "\n".join(" ".join(marks[start : start + 3]) for start in (0, 3, 6))

    @staticmethod
    def _has_line(stones: int) -> int:
        # Neighbours are 1 bit apart in a row, 8 in a column, and 7 or 9 on a diagonal.
        return any(stones & stones >> step & stones >> 2 * step for step in (1, 7, 8, 9))
