"""A win-rate matrix as a heat map."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import import_extra
from garage_lite.core.text import one_line
from garage_lite.multiagent.ranking.nash import as_win_rates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: With more agents than this, the cells are too small to show their numbers.
_MOST_WITH_NUMBERS = 16
_MOST_LABELS = 40


def plot_winrate_matrix(
    winrate_matrix: ArrayLike,
    names: Sequence[str] | None = None,
    *,
    ax: "Axes | None" = None,
    path: str | os.PathLike[str] | None = None,
) -> "Axes":
    """Draw the matrix, and return Matplotlib's axes. Blue is where the row's agent wins.

    Args:
        ax: The axes to draw on. By default a new figure is made, which `pyplot.show` shows unless
            there is a `path`.
        path: Save the figure here.
    """
    rates = as_win_rates(winrate_matrix)
    n = len(rates)
    labels = [one_line(str(name)) for name in (range(n) if names is None else names)]
    if len(labels) != n:
        raise ConfigError(f"There are {len(labels)} names for {n} agents: give one each.")
    if ax is None:
        ax = _new_axes(n, through_pyplot=path is None)
    image = ax.imshow(rates, cmap="RdBu", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="Win rate of the row's agent", shrink=0.8)
    shown = slice(None, None, 1 + (n - 1) // _MOST_LABELS)
    ticks, labels = range(n)[shown], labels[shown]
    # Without `parse_math=False`, a `$` in a name would start a formula.
    ax.set_xticks(
        ticks,
        labels,
        parse_math=False,
        usetex=False,
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )
    ax.set_yticks(ticks, labels, parse_math=False, usetex=False)
    ax.set(xlabel="Opponent", ylabel="Agent")
    if n <= _MOST_WITH_NUMBERS:
        for (row, column), rate in np.ndenumerate(rates):
            colour = "white" if abs(rate - 0.5) > 0.3 else "black"
            ax.text(column, row, f"{rate:.2f}", ha="center", va="center", color=colour, fontsize=8)
    if path is not None:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            ax.figure.figure.savefig(path, dpi=150)  # The first `figure` may be a subfigure.
        except OSError as error:
            raise StorageError(f"Cannot write {path}: {error}.") from error
    return ax


def _new_axes(n_agents: int, *, through_pyplot: bool) -> "Axes":
    """pyplot looks for a display and keeps its figures for ever, so a file is drawn without it."""
    if through_pyplot:
        make_figure = import_extra("matplotlib.pyplot", "games").figure
    else:
        make_figure = import_extra("matplotlib.figure", "games").Figure
    side = min(3 + 0.45 * n_agents, 11)
    return make_figure(figsize=(side + 1.2, side), layout="constrained").subplots()
