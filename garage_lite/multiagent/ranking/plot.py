"""A win-rate matrix as a heat map."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import import_extra
from garage_lite.core.text import one_line
from garage_lite.multiagent.ranking.nash import as_win_rates

_MOST_WITH_NUMBERS = 16
_MOST_LABELS = 40


def plot_winrate_matrix(
    winrate_matrix: Any,
    names: Sequence[str] | None = None,
    *,
    ax: Any = None,
    path: str | os.PathLike[str] | None = None,
) -> Any:
    """Draw it, and return Matplotlib's axes. Blue is where the row's agent wins.

    Args:
        ax: By default those of a new figure, which `pyplot.show` shows unless there is a `path`.
        path: Save the figure here.
    """
    rates = as_win_rates(winrate_matrix)
    n = len(rates)
    labels = [one_line(str(name)) for name in (range(n) if names is None else names)]
    if len(labels) != n:
        raise ConfigError(f"There are {len(labels)} names for {n} agents: give one each.")
    if ax is None:
        side = min(3 + 0.45 * n, 11)
        options = {"figsize": (side + 1.2, side), "layout": "constrained"}
        if path is None:
            ax = import_extra("matplotlib.pyplot", "games").figure(**options).subplots()
        else:  # pyplot would look for a display, and keep the figure for ever.
            ax = import_extra("matplotlib.figure", "games").Figure(**options).subplots()
    image = ax.imshow(rates, cmap="RdBu", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="Win rate of the row's agent", shrink=0.8)
    shown = slice(None, None, 1 + (n - 1) // _MOST_LABELS)
    literal = {"parse_math": False, "usetex": False}  # A `$` in a name starts no formula.
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(n)[shown], labels[shown], **literal, **slanted)
    ax.set_yticks(range(n)[shown], labels[shown], **literal)
    ax.set(xlabel="Opponent", ylabel="Agent")
    for (row, column), rate in np.ndenumerate(rates) if n <= _MOST_WITH_NUMBERS else ():
        colour = "white" if abs(rate - 0.5) > 0.3 else "black"
        ax.text(column, row, f"{rate:.2f}", ha="center", va="center", color=colour, fontsize=8)
    if path is not None:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            ax.figure.savefig(path, dpi=150)
        except OSError as error:
            raise StorageError(f"Cannot write {path}: {error}.") from error
    return ax
