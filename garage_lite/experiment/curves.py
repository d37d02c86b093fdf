"""Learning curves: read from a run's log, and drawn with a band over seeds."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core.errors import import_extra
from garage_lite.functional import interquartile_mean, stratified_interval

_MAX_POINTS = 100


class Curve(NamedTuple):
    x: Sequence[float]
    y: Sequence[float]


def read_curve(folder: Path, column: str = "AverageReturn") -> Curve:
    """A column over env steps. Neighbouring rows are averaged, down to at most 100 points."""
    with (folder / "progress.csv").open(newline="", encoding="utf-8") as file:
        cells = [(row["TotalEnvSteps"], row.get(column)) for row in csv.DictReader(file)]
    points = np.array([(float(x), float(y)) for x, y in cells if y and math.isfinite(float(y))])
    if not len(points):
        return Curve([], [])
    bins = np.array_split(points, min(len(points), _MAX_POINTS))
    return Curve([rows[-1, 0].item() for rows in bins], [rows[:, 1].mean().item() for rows in bins])


def new_figure(n_panels: int) -> tuple[Any, list[Any]]:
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


def draw_band(panel: Any, curves: Sequence[Curve], **style: Any) -> None:
    """The interquartile mean with its 95% interval, as far as the shortest curve goes."""
    if not (curves := [curve for curve in curves if len(curve.x)]):
        return
    shortest = min(curves, key=lambda curve: curve.x[-1])
    values = np.array([np.interp(shortest.x, *curve) for curve in curves])
    marker = "o" if len(shortest.x) == 1 else None
    (line,) = panel.plot(shortest.x, interquartile_mean(values), marker=marker, **style)
    if len(curves) > 1:
        low, high = stratified_interval([values])
        panel.fill_between(shortest.x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
