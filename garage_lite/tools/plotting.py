"""Learning curves of runs, with their seeds grouped."""

import collections
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import unknown_name
from garage_lite.experiment.curves import (
    curve_of,
    draw_band,
    new_figure,
    progress_column,
    save_figure,
)
from garage_lite.experiment.description import described_env
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.logs.reading import Progress

_NOT_TELLING = {"seed", "versions", "env", "class"}
_MAX_SETTINGS_IN_A_LABEL = 3

PathLike = str | os.PathLike[str]


class _Run(NamedTuple):
    progress: Progress
    env: str
    name: str
    settings: dict[str, Any]


def plot(
    runs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    columns: str | Sequence[str] = "AverageReturn",
    x: str | None = None,
) -> Any:
    """Draw a panel for each env and column, and return the Matplotlib figure.

    Runs that differ only in their seeds share a line, their interquartile mean, with its 95% band.

    Args:
        runs: Runs' folders, folders that hold runs, or progress.csv files.
        out: Where to save it. The suffix decides the format, such as .png, .svg or .pdf.
        x: By default `TotalEnvSteps`. Runs that count `GradientSteps` get panels of their own.
    """
    paths = [runs] if isinstance(runs, str | os.PathLike) else runs
    files = dict.fromkeys(file for path in paths for file in _logs_in(Path(path)))
    if not files:
        raise ConfigError("There is nothing to plot: pass some runs.")
    opened = [_open(file) for file in files]
    columns = [columns] if isinstance(columns, str) else columns
    for name in columns if x is None else (x, *columns):
        if not any(run.progress.find(name) for run in opened):
            known = {column for run in opened for column in run.progress.columns}
            raise ConfigError(unknown_name("column", name, known))
    by_axes: dict[tuple[str, str], list[_Run]] = collections.defaultdict(list)
    for run in opened:
        by_axes[run.env, x or progress_column(run.progress)].append(run)
    places = [(env, x_column, column) for env, x_column in by_axes for column in columns]
    figure, panels = new_figure(len(places))
    for (env, x_column, column), panel in zip(places, panels, strict=True):
        for label, group in _grouped(by_axes[env, x_column]).items():
            curves = [curve_of(run.progress, column, x_column) for run in group]
            draw_band(panel, curves, label=label + f" ({len(group)} runs)" * (len(group) > 1))
        panel.set(title=env, xlabel=x_column, ylabel=column)
        if panel.lines:
            panel.legend(fontsize="small")
    if out is not None:
        save_figure(figure, Path(out))
    return figure


def _logs_in(path: Path) -> Iterator[Path]:
    found = [path] if path.is_file() else sorted(path.rglob("progress.csv"))
    if not found:
        raise StorageError(f"There is no progress.csv in {path}: pass a run's folder.")
    return (file.resolve() for file in found)


def _open(file: Path) -> _Run:
    is_in_run = file.name == "progress.csv"
    has_config = is_in_run and file.with_name("config.json").exists()
    config = RunFolder(file.parent).read_config() if has_config else {}
    env = described_env(config)[0] or config.get("env") or config.get("game", "")
    if "experiment" in config:
        name, settings = config["experiment"], _telling(config["arguments"])
    elif algo := config.pop("algo", None):
        algo = {"class": algo} if isinstance(algo, str) else algo
        name, settings = algo["class"], _telling({**config, **algo})
    else:
        name, settings = "", {"run": file.parent.name if is_in_run else file.stem, "file": file}
    return _Run(Progress(file), env["made_by"] if isinstance(env, dict) else env, name, settings)


def _telling(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """What sets a run apart, with the arguments of its parts as in `policy.hidden_sizes`."""
    settings: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict) and "class" in value:
            settings |= {prefix + key: value["class"], **_telling(value, f"{prefix}{key}.")}
        elif key not in _NOT_TELLING:
            settings[prefix + key] = value
    return settings


def _grouped(runs: list[_Run]) -> dict[str, list[_Run]]:
    """By label: the algorithm, and the settings in which its runs differ."""
    groups: dict[str, list[_Run]] = collections.defaultdict(list)
    for run in runs:
        groups[repr((run.name, sorted(run.settings.items(), key=str)))].append(run)
    labelled: dict[str, list[_Run]] = {}
    for group in groups.values():
        name, own = group[0].name, group[0].settings
        peers = [run.settings for run in runs if run.name == name]
        telling = [f"{k}={v}" for k, v in own.items() if any(p.get(k) != v for p in peers)]
        label = " ".join([name, *telling[:_MAX_SETTINGS_IN_A_LABEL]]) if name else own["run"]
        labelled[label if label not in labelled else f"{label} #{len(labelled) + 1}"] = group
    return labelled
