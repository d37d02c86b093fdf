"""A walk on a map of cells. Importing `garage_lite.envs` registers it."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, Configurable, EnvError, configurable
from garage_lite.core.errors import unknown_name
from garage_lite.core.protocols import Action
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.spaces import Discrete

_LAYOUTS = {
    "4x4": ("SFFF", "FHFH", "FFFH", "HFFG"),
    "4x4_safe": ("SFFF", "FWFW", "FFFW", "WFFG"),
    "8x8": (
        *("SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF"),
        *("FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"),
    ),
    "chain": ("G" + "F" * 13 + "S" + "F" * 13 + "G",),
}
#: The letters that stand for each kind of cell.
_START, _FREE, _WALL, _HOLE, _GOAL = "S", "F.", "Wx", "Ho", "G"
_COLOURS = {
    _START: (200, 220, 255),
    _FREE: (240, 240, 240),
    _WALL: (120, 120, 120),
    _HOLE: (20, 20, 20),
    _GOAL: (60, 180, 75),
}
_WALKER, _WALKER_COLOUR = "@", (230, 60, 50)
_CELL_PIXELS = 32
#: Left, down, right and up, as changes of (row, column).
_MOVES = {0: (0, -1), 1: (1, 0), 2: (0, 1), 3: (-1, 0)}


@configurable
class GridWorld(Configurable, gymnasium.Env[np.int64, Action]):
    """`garage_lite/GridWorld-v0`: walk from the start to a goal, and keep out of the holes.

    The observation is the number of the cell, counted row by row. The actions 0 to 3 move left,
    down, right and up, except into a wall or over the edge. A goal earns 1 and ends the episode,
    and a hole only ends it. The id has a limit of 100 steps, and the class has none.

    Attributes:
        layout: "4x4", "4x4_safe", "8x8", "chain", or a string for each row. In those, `S` is the
            start, `F` or `.` is free, `W` or `x` a wall, `H` or `o` a hole, and `G` a goal.
        render_mode: "ansi" gives text, "rgb_array" a picture, and "human" prints after each move.
    """

    layout: str | Sequence[str] = field(default="4x4", kw_only=False)
    render_mode: str | None = None

    metadata = {"render_modes": ["ansi", "human", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    state_fields = ("np_random", "_cell")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.render_mode not in (None, *(modes := self.metadata["render_modes"])):
            raise ConfigError(unknown_name("render_mode", self.render_mode, modes))
        cells = _checked_cells(self.layout)
        if not isinstance(self.layout, str):
            self.layout = tuple(self.layout)
        self.observation_space = Discrete(len(cells))
        self.action_space = Discrete(len(_MOVES))
        self._cell = cells.index(_START)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.int64, Info]:
        super().reset(seed=seed)
        cells = _checked_cells(self.layout)  # Another may have been assigned.
        if Discrete(len(cells)) != self.observation_space:
            raise ConfigError(
                f"The new layout has {len(cells)} cells, but the observations are "
                f"{self.observation_space}: keep the size, or make a new GridWorld."
            )
        self._cell = cells.index(_START)
        return self._observe(), {}

    def step(self, action: Action) -> StepValues:
        if np.ndim(action) or (move := _MOVES.get(np.asarray(action).item())) is None:
            raise EnvError(f"The actions are 0 (left), 1 (down), 2 (right), 3 (up), not {action}.")
        rows = _rows_of(self.layout)
        row, column = self._place()
        if rows[row][column] in _HOLE + _GOAL:
            raise EnvError("step() was called after the episode ended: call reset() first.")
        to_row, to_column = row + move[0], column + move[1]
        is_inside = 0 <= to_row < len(rows) and 0 <= to_column < len(rows[0])
        if is_inside and rows[to_row][to_column] not in _WALL:
            row, column = to_row, to_column
        self._cell = row * len(rows[0]) + column
        is_goal, is_hole = rows[row][column] in _GOAL, rows[row][column] in _HOLE
        return self._observe(), float(is_goal), is_goal or is_hole, False, {"is_success": is_goal}

    def render(self) -> Any:
        """The map with the walker on it, as `render_mode` says. Without a mode it is text."""
        if self.render_mode == "rgb_array":
            return self._picture()
        if self.render_mode == "human":
            print(self._text())
            return None
        return self._text()

    def _observe(self) -> np.int64:
        if self.render_mode == "human":
            self.render()
        return np.int64(self._cell)

    def _place(self) -> tuple[int, int]:
        return divmod(self._cell, len(_rows_of(self.layout)[0]))

    def _text(self) -> str:
        letters, (row, column) = [list(each) for each in _rows_of(self.layout)], self._place()
        letters[row][column] = _WALKER
        return "".join("".join(each) + "\n" for each in letters)

    def _picture(self) -> np.ndarray:
        colour_of = {letter: colour for letters, colour in _COLOURS.items() for letter in letters}
        colours = [[colour_of[letter] for letter in row] for row in _rows_of(self.layout)]
        size, margin = _CELL_PIXELS, _CELL_PIXELS // 4
        picture = np.array(colours, np.uint8).repeat(size, axis=0).repeat(size, axis=1)
        picture[::size] = picture[:, ::size] = _COLOURS[_WALL]
        top, left = (index * size + margin for index in self._place())
        picture[top : top + 2 * margin, left : left + 2 * margin] = _WALKER_COLOUR
        return picture


def _rows_of(layout: str | Sequence[str]) -> Sequence[str]:
    return _LAYOUTS[layout] if isinstance(layout, str) else layout


def _checked_cells(layout: str | Sequence[str]) -> str:
    """The letters of all rows, joined."""
    own = 'For a map of your own, pass a string for each row, as in ["S.x", "o.G"].'
    if isinstance(layout, str) and layout not in _LAYOUTS:
        raise ConfigError(f"{unknown_name('layout', layout, _LAYOUTS)} {own}")
    rows = _rows_of(layout)
    if not isinstance(rows, list | tuple) or not all(isinstance(row, str) for row in rows):
        raise ConfigError(f"layout must be a name or a list of strings, not {layout!r}. {own}")
    if len(lengths := {len(row) for row in rows}) > 1:
        raise ConfigError(
            f"The layout has rows of the lengths {sorted(lengths)}: fill them up with walls (W)."
        )
    cells = "".join(rows)
    if unknown := sorted(set(cells) - set("".join(_COLOURS))):
        raise ConfigError(
            f"The layout has the letters {unknown}. Use S for the start, F or . for a free cell, "
            "W or x for a wall, H or o for a hole, and G for a goal."
        )
    if (n_starts := cells.count(_START)) != 1:
        raise ConfigError(f"The layout needs exactly one start (S), and has {n_starts}.")
    return cells


gymnasium.register("garage_lite/GridWorld-v0", "garage_lite.envs:GridWorld", max_episode_steps=100)
