"""Learning curves of runs, with their seeds grouped."""

import collections
import itertools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import unknown_name
from garage_lite.experiment.curves import (
    add_legend,
    curve_of,
    draw_band,
    new_figure,
    progress_column,
    return_column,
    save_figure,
    set_titles,
)
from garage_lite.experiment.description import WRAPPED_IN, described_env
from garage_lite.experiment.files.run_folder import EARLIER_ATTEMPT, RunFolder
from garage_lite.experiment.identity import FINGERPRINTS, is_seed
from garage_lite.experiment.logs.reading import Progress
from garage_lite.experiment.requeue import CHOSE_COMPILER

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Entries of config.json that do not count when the settings of runs are compared.
_IGNORED_ENTRIES = {"versions", "class", CHOSE_COMPILER, FINGERPRINTS, WRAPPED_IN}
_IGNORED_ENTRIES |= {"trackers", "check_resume", "snapshot_mode", "snapshot_gap"}
_MAX_SETTINGS_IN_A_LABEL = 3

PathLike = str | os.PathLike[str]


class _Run(NamedTuple):
    """A run's log and description. Runs with equal names, settings and fingerprints share a line.

    Attributes:
        arguments: The settings that its experiment's function was called with.
    """

    progress: Progress
    env: str
    name: str
    settings: dict[str, object]
    arguments: dict[str, object]
    fingerprints: object
    seeds: dict[str, object]

    @property
    def place(self) -> Path:
        """The run's folder, or the path of a lone CSV file without its suffix."""
        file = self.progress.file
        return file.parent if file.name == "progress.csv" else file.with_suffix("")


def plot(
    runs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    x: str | None = None,
) -> "Figure":
    """Draw a panel for each env and column, and return the Matplotlib figure.

    Runs that differ only in their seeds share a line, their interquartile mean, with its 95% band.

    Args:
        runs: Runs' folders, folders that hold runs, or progress.csv files.
        out: Where to save it. The suffix decides the format, such as .png, .svg or .pdf.
        columns: By default `AverageReturn`, or `Evaluation/AverageReturn` for runs that have no
            return in training, as offline ones.
        x: By default `TotalEnvSteps`. Runs that count `GradientSteps` get panels of their own.
    """
    paths = [runs] if isinstance(runs, str | os.PathLike) else runs
    files = dict.fromkeys(file for path in paths for file in _logs_in(Path(path)))
    if not files:
        raise ConfigError("There is nothing to plot: pass some runs.")
    opened = [_open(file) for file in files]
    by_axes: dict[tuple[str, str], list[_Run]] = collections.defaultdict(list)
    for run in opened:
        by_axes[run.env, x or progress_column(run.progress)].append(run)
    columns = [columns] if isinstance(columns, str) else columns
    places = [
        (env, x_column, column)
        for (env, x_column), group in by_axes.items()
        for column in columns or [return_column([run.progress for run in group])]
    ]
    for name in [*([] if x is None else [x]), *(column for *_, column in places)]:
        if not any(run.progress.find(name) for run in opened):
            known = {column for run in opened for column in run.progress.columns}
            raise ConfigError(unknown_name("column", name, known))
    figure, panels = new_figure(len(places))
    for (env, x_column, column), panel in zip(places, panels, strict=True):
        lines = []
        for label, group in _labelled(_pooled(by_axes[env, x_column])).items():
            curves = [curve_of(run.progress, column, x_column) for run in group]
            count = f" ({len(group)} runs)" if len(group) > 1 else ""
            lines += draw_band(panel, curves, label=label + count)
        set_titles(panel, env, x_column, column)
        add_legend(panel, lines, fontsize="small")
    if out is not None:
        save_figure(figure, Path(out))
    return figure


def _logs_in(path: Path) -> Iterator[Path]:
    logs = sorted(path.rglob("progress.csv"))
    # The folder of an earlier, abandoned attempt is plotted only if it is passed itself.
    own = [log for log in logs if log.parent == path or EARLIER_ATTEMPT not in log.parent.name]
    found = [path] if path.is_file() else own
    if not found:
        raise StorageError(f"There is no progress.csv in {path}: pass a run's folder.")
    return (file.resolve() for file in found)


def _open(file: Path) -> _Run:
    has_config = file.name == "progress.csv" and file.with_name("config.json").exists()
    config = RunFolder(file.parent).read_config() if has_config else {}
    env = described_env(config).id or config.get("env") or config.get("game", "")
    algo = config.pop("algo", {})
    algo = algo if isinstance(algo, dict) else {"class": algo}
    name = str(config.get("experiment") or algo.get("class") or "")
    arguments = _flattened(config.pop("arguments", {}) if "experiment" in config else {})
    entries = _flattened({"algo": algo.get("class"), **config, **algo})
    entries |= {f"arguments.{key}": value for key, value in arguments.items()}
    seeds = {key: value for key, value in entries.items() if _names_seed(key)}
    return _Run(
        Progress(file),
        env=env["made_by"] if isinstance(env, dict) else env,
        name=name,
        # A log without a config gets its path as a setting, so that it shares a line with no other.
        settings={k: v for k, v in entries.items() if k not in seeds} if name else {"file": file},
        arguments={key: value for key, value in arguments.items() if not _names_seed(key)},
        fingerprints=config.get(FINGERPRINTS),
        seeds=seeds,
    )


def _flattened(config: dict[str, object], prefix: str = "") -> dict[str, object]:
    """A config without nesting. The arguments of parts get names such as `policy.hidden_sizes`."""
    settings: dict[str, object] = {}
    for key, value in config.items():
        if isinstance(value, dict) and "class" in value:
            settings |= {prefix + key: value["class"], **_flattened(value, f"{prefix}{key}.")}
        elif key not in _IGNORED_ENTRIES:
            settings[prefix + key] = value
    return settings


def _names_seed(key: str) -> bool:
    return is_seed(key.rpartition(".")[2])


def _pooled(runs: list[_Run]) -> list[list[_Run]]:
    """The groups of runs that differ in their seeds, and in nothing else."""
    alike = _split(runs, lambda run: (run.name, run.settings, run.fingerprints))
    # If a seed occurs twice, one run is a copy, or differs in what config.json does not show, such
    # as the code. Such groups are split by their parent folders, and if need be run by run.
    for key in (lambda run: run.place.parent, lambda run: run.place):
        parts = (_split(group, key) if _repeats_a_seed(group) else [group] for group in alike)
        alike = list(itertools.chain.from_iterable(parts))
    return alike


def _repeats_a_seed(runs: list[_Run]) -> bool:
    seeded = [run for run in runs if any(seed is not None for seed in run.seeds.values())]
    return len(_split(seeded, lambda run: run.seeds)) < len(seeded)


def _split(runs: list[_Run], key: Callable[[_Run], object]) -> list[list[_Run]]:
    groups: dict[str, list[_Run]] = collections.defaultdict(list)
    for run in runs:
        groups[json.dumps(key(run), sort_keys=True, default=str)].append(run)
    return list(groups.values())


def _labelled(groups: list[list[_Run]]) -> dict[str, list[_Run]]:
    """The groups by their labels. Groups that would share a label get their folders added."""
    labels = [_label(group[0], [other[0] for other in groups]) for group in groups]
    labelled: dict[str, list[_Run]] = {}
    for label, group in zip(labels, groups, strict=True):
        namesakes = [each for other, each in zip(labels, groups, strict=True) if other == label]
        if len(namesakes) > 1:
            root = os.path.commonpath([each[0].place.parent for each in namesakes])
            folder = group[0].place.relative_to(root).as_posix()
            others = ", ..." if len(group) > 1 else ""
            label = f"{label} in {folder}{others}" if group[0].name else folder
        labelled[label if label not in labelled else f"{label} #{len(labelled) + 1}"] = group
    return labelled


def _label(run: _Run, runs: list[_Run]) -> str:
    """The algorithm or the experiment, and the settings in which its runs differ."""
    if not run.name:
        return run.place.name
    peers = [other for other in runs if other.name == run.name]
    differences = _differing(run.arguments, [peer.arguments for peer in peers])
    differences = differences or _differing(run.settings, [peer.settings for peer in peers])
    return " ".join([run.name, *differences[:_MAX_SETTINGS_IN_A_LABEL]])


def _differing(own: dict[str, object], others: list[dict[str, object]]) -> list[str]:
    return [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in others)]
