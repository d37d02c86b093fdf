"""Learning curves: read from a run's log, and drawn with a band over seeds."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from garage_lite.core import StorageError
from garage_lite.core.errors import import_extra
from garage_lite.core.text import printable_lines
from garage_lite.experiment.description import PROGRESS_COLUMN
from garage_lite.experiment.files.container import DamagedFileError
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.logs.reading import Progress
from garage_lite.experiment.logs.rows import ENV_STEPS, GRADIENT_STEPS
from garage_lite.functional import interquartile_mean, stratified_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.text import Text

_MAX_POINTS = 100


class Curve(NamedTuple):
    x: Sequence[float]
    y: Sequence[float]


def progress_column(progress: Progress) -> str:
    """The column that measures a run's progress, and so is its x axis by default."""
    if progress.file.name == "progress.csv":
        with contextlib.suppress(DamagedFileError):
            if named := RunFolder(progress.file.parent).read_config().get(PROGRESS_COLUMN):
                return str(named)
    # Without a config.json that names the column, take the first one that counts any steps.
    for unit in (ENV_STEPS, GRADIENT_STEPS):
        if (progress.values(unit.column) > 0).any():
            return unit.column
    return ENV_STEPS.column


def return_column(logs: Sequence[Progress]) -> str:
    """The column of the training return, or of the evaluations' for runs that have no other."""
    columns = ("AverageReturn", "Evaluation/AverageReturn")
    logged = (name for name in columns for log in logs if np.isfinite(log.values(name)).any())
    return next(logged, columns[0])


def curve_of(progress: Progress, column: str | None = None, x: str | None = None) -> Curve:
    """One column of a log against another. Neighbouring rows are averaged, down to 100 points."""
    column = column or return_column([progress])
    x = x or progress_column(progress)
    points = np.column_stack([progress.values(x), progress.values(column)])
    points = points[np.isfinite(points).all(1)]
    points = points[np.argsort(points[:, 0], kind="stable")]
    if not len(points):
        return Curve([], [])
    bins = np.array_split(points, min(len(points), _MAX_POINTS))
    return Curve([rows[-1, 0].item() for rows in bins], [rows[:, 1].mean().item() for rows in bins])


def new_figure(n_panels: int) -> tuple["Figure", list["Axes"]]:
    """A figure that needs no screen, and its panels."""
    n_columns = n_panels if n_panels <= 3 else math.ceil(math.sqrt(n_panels))
    n_rows = math.ceil(n_panels / n_columns)
    figure = import_extra("matplotlib.figure", "plot").Figure(
        figsize=(6 * n_columns, 4 * n_rows), dpi=110, layout="constrained"
    )
    panels = [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n_panels)]
    for panel in panels:
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
        panel.xaxis.set_major_formatter(
            import_extra("matplotlib.ticker", "plot").EngFormatter(sep="")
        )
    return figure, panels


def draw_band(panel: "Axes", curves: Sequence[Curve], **style: Any) -> list["Line2D"]:
    """The interquartile mean with its 95% interval, as far as the shortest curve goes.

    Returns the line in a list, which is empty if no curve has a point.
    """
    if not (curves := [curve for curve in curves if len(curve.x)]):
        return []
    shortest = min(curves, key=lambda curve: curve.x[-1])
    values = np.array([np.interp(shortest.x, *curve) for curve in curves])
    marker = "o" if len(shortest.x) == 1 else None
    (line,) = panel.plot(shortest.x, interquartile_mean(values), marker=marker, **style)
    if len(curves) > 1:
        low, high = stratified_interval([values])
        # With few seeds the band is far wider than the runs, and must not flatten the lines.
        limits = panel.dataLim.frozen()
        panel.fill_between(shortest.x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        panel.dataLim.set(limits)
        panel.update_datalim([(shortest.x[0], values.min()), (shortest.x[-1], values.max())])
    return [line]


def set_titles(panel: "Axes", title: str, x: str, y: str) -> None:
    show_literally(panel.set_title(""), title)
    show_literally(panel.xaxis.label, x)
    show_literally(panel.yaxis.label, y)


def add_legend(panel: "Axes", lines: Sequence["Line2D"], **style: Any) -> None:
    if lines:  # The labels are set afterwards, or Matplotlib would leave out one such as "_old".
        legend = panel.legend(lines, ["label"] * len(lines), **style)
        for entry, line in zip(legend.get_texts(), lines, strict=True):
            show_literally(entry, str(line.get_label()))


def show_literally(artist: "Text", text: str) -> None:
    """Set a label's text as it is written, so that a `$` in it starts no formula."""
    artist.set(text="\n".join(printable_lines(text)), parse_math=False, usetex=False)


def save_figure(figure: "Figure", file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(file)
    except (OSError, ValueError) as error:
        raise StorageError(f"Cannot write {file}: {error}.") from None
