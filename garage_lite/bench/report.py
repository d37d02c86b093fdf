"""The report on a suite or a sweep, as JSON, Markdown and PNG."""

import collections
import json
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from garage_lite.bench.folder import BenchFolder
from garage_lite.bench.jobs import Result, check_measure, no_success_error
from garage_lite.core import MissingExtraError, StorageError
from garage_lite.core.text import as_markdown
from garage_lite.experiment.curves import add_legend, draw_band, new_figure, save_figure, set_titles
from garage_lite.experiment.files import container
from garage_lite.functional import interquartile_mean, stratified_interval

#: The finished seeds of each env, label and back end.
Groups: TypeAlias = dict[tuple[str, str, str], list[Result]]
#: An object of report.json: the whole report, or a row of one of its tables.
Row: TypeAlias = dict[str, Any]
Escape: TypeAlias = Callable[[str], str]

_MAX_LABELS_DRAWN = 10
_METHOD = (
    "A score is the interquartile mean over seeds of the last policy's mean return, with a 95% "
    "confidence interval (Student's t on a bootstrap standard error). Below four seeds that is the "
    "plain mean. No interval foresees a kind of failure that none of the seeds had."
)


def write_report(folder: str | os.PathLike[str], *, by: str | None = None) -> str:
    """Write report.json, report.md and curves.png into the folder. Returns the Markdown.

    Args:
        by: Rank each env's rows by "score" or by "success", and sum that up over the envs. By
            default a suite's rows are in its own order, and a sweep's as it ranks them.
    """
    write_files(Path(folder), by)
    return (Path(folder) / "report.md").read_text("utf-8")


def write_files(folder: Path, by: str | None) -> Row:
    """As `write_report`, but it returns what report.json holds."""
    bench = BenchFolder(folder)
    if not bench.jobs:
        raise StorageError(f"{bench.path} holds no suite or sweep: pass the folder of one.")
    groups: Groups = collections.defaultdict(list)
    others = []
    for job in bench.jobs.values():
        result = bench.result(job) or Result(job=job, status="unfinished")
        if result.status == "finished":
            groups[job.env, job.label, job.backend].append(result)
        else:
            others.append({"run": str(job), "status": result.status, "error": result.error})
    n_planned = collections.Counter((j.env, j.label, j.backend) for j in bench.jobs.values())
    rows = [_row(results, n_planned[key], bench.about) for key, results in groups.items()]
    if by is None and bench.about.get("is_sweep"):
        by = bench.about.get("by", "score")
    if by is not None:
        rows = _ranked(rows, check_measure(by), bench)
    report = {
        "format_version": container.VERSIONS["bench"],
        "name": bench.about.get("name", ""),
        "reference_source": bench.about.get("reference_source", ""),
        "scores": rows,
        "ranked_by": by,
        "over_envs": _over_envs(groups, bench.about, by),
        "not_finished": others,
    }
    text = format_report(report, as_markdown)
    if rows and _draw(groups, rows, bench.path / "curves.png"):
        text += "\n![Learning curves](curves.png)\n"
    try:
        (bench.path / "report.json").write_text(json.dumps(report, indent=2) + "\n", "utf-8")
        (bench.path / "report.md").write_text(text, "utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write the report: {error}.") from None
    return report


def _ranked(rows: list[Row], by: str, bench: BenchFolder) -> list[Row]:
    """Sort the rows, best first within each env. Rows that lack seeds come last.

    A tie in success is broken by the score.
    """
    if rows and all(row[by] is None for row in rows):
        raise no_success_error(bench.path)
    envs = list(dict.fromkeys(row["env"] for row in rows))

    def place(row: Row) -> tuple[float, ...]:
        is_incomplete = len(row["by_seed"]) < row["n_seeds"]
        env = 0 if bench.about.get("is_sweep") else envs.index(row["env"])
        return env, is_incomplete, -(row[by] or 0.0), -row["score"]

    return sorted(rows, key=place)


def _successes(results: list[Result]) -> list[float] | None:
    """Each seed's success rate, or None if no seed has one.

    Many envs report only successes, so a seed without a rate counts as 0.
    """
    is_reported = any(result.success is not None for result in results)
    return [result.success or 0.0 for result in results] if is_reported else None


def _summary(strata: Sequence[Sequence[float]], *, are_rates: bool = False) -> Row:
    """The interquartile mean and its confidence interval. Each stratum is one env's scores."""
    limits = (0, 1) if are_rates else (-np.inf, np.inf)
    has_spread = all(len(scores) > 1 for scores in strata)
    interval = np.clip(stratified_interval(strata), *limits).tolist() if has_spread else None
    return {"score": float(interquartile_mean(np.concatenate(strata))), "interval": interval}


def _row(results: list[Result], n_planned: int, about: Row) -> Row:
    job, scores = results[0].job, [result.score or 0.0 for result in results]
    rates = _successes(results)
    success = _summary([rates], are_rates=True) if rates else {}
    return {
        "env": job.env,
        "label": job.label,
        "backend": job.backend,
        "steps": max(result.steps for result in results),
        **_summary([scores]),
        "success": success.get("score"),
        "success_interval": success.get("interval"),
        "by_seed": {str(result.job.seed): result.score for result in results},
        "n_seeds": about.get("n_seeds", n_planned),  # A pruned trial never plans its later seeds.
        "seconds": float(np.median([result.seconds for result in results])),
        "reference": about.get("references", {}).get(job.env, {}).get(job.algorithm),
    }


def _over_envs(groups: Groups, about: Row, by: str | None) -> list[Row]:
    """A row for each algorithm that ran on several envs, with its scores scaled to 0 to 1.

    If the suite gives an env no scale, 0 is the worst return in any log, and 1 is the best score.
    """
    scales = dict(about.get("scales", {}))
    for env in {env for env, *_ in groups} - scales.keys():
        results = [result for key, group in groups.items() if key[0] == env for result in group]
        scores = [result.score or 0.0 for result in results]
        scales[env] = min(*scores, *(y for r in results for y in r.curve.y), np.inf), max(scores)
    reporting = {env for (env, *_), results in groups.items() if _successes(results)}
    strata: dict[tuple[str, str], dict[str, list[float]]] = collections.defaultdict(dict)
    for (env, label, backend), results in groups.items():
        low, high = scales[env]
        width = high - low or 1
        if by != "success":
            strata[label, backend][env] = [((r.score or 0.0) - low) / width for r in results]
        elif env in reporting:
            strata[label, backend][env] = [r.success or 0.0 for r in results]
    return [
        {"label": label, "backend": backend, "envs": list(by_env)}
        | _summary([*by_env.values()], are_rates=by == "success")
        for (label, backend), by_env in strata.items()
        if len(by_env) > 1
    ]


def format_report(report: Row, escape: Escape) -> str:
    """The report as Markdown. Every text that comes from the user goes through `escape`."""
    parts = [f"# {escape(report['name'])}"]
    if rows := report["scores"]:
        columns = {
            "env": [escape(row["env"]) for row in rows],
            "algorithm": [escape(row["label"]) for row in rows],
            "back end": [row["backend"] for row in rows],
            "steps": [f"{row['steps']:,}" for row in rows],
            "seeds": [_seeds(len(row["by_seed"]), row["n_seeds"]) for row in rows],
            "score": [_with_interval(row) for row in rows],
            "success rate": [_with_interval(row, "success", "success_interval") for row in rows],
            "reference": [_number(row["reference"]) for row in rows],
            "seconds": [f"{row['seconds']:.0f}" for row in rows],
        }
        source = escape(report["reference_source"])
        parts += [_table(columns), f"{_METHOD} References: {source}" if source else _METHOD]
    if rows := report["over_envs"]:
        measure = "success rate" if report["ranked_by"] == "success" else "scaled score"
        columns = {
            "algorithm": [escape(row["label"]) for row in rows],
            "back end": [row["backend"] for row in rows],
            "envs": [escape(", ".join(row["envs"])) for row in rows],
            measure: [_with_interval(row) for row in rows],
        }
        note = "Each env is resampled by itself. Only rows with the same envs can be compared."
        parts += ["## Over envs", _table(columns), note]
    if others := report["not_finished"]:
        lines = [f"{run['run']}: {run['status']}{_last_line(run['error'])}" for run in others]
        parts += ["## Not finished", "\n".join(f"- {escape(line)}" for line in lines)]
    return "\n\n".join(parts) + "\n"


def _table(columns: dict[str, list[str]]) -> str:
    used = {name: cells for name, cells in columns.items() if any(cells)}
    lines: list[Iterable[str]] = [used, ["---"] * len(used), *zip(*used.values(), strict=True)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _seeds(n_finished: int, n_planned: int) -> str:
    return f"{n_finished} of {n_planned}" if n_finished < n_planned else str(n_finished)


def _with_interval(row: Row, value: str = "score", interval: str = "interval") -> str:
    bounds = " to ".join(map(_number, row[interval] or ()))
    number = _number(row[value])
    return f"{number} ({bounds})" if bounds else number


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _last_line(error: str | None) -> str:
    return f". {error.strip().splitlines()[-1]}" if error else ""


def _draw(groups: Groups, rows: list[Row], file: Path) -> bool:
    """Draw each env's learning curves. Returns False if Matplotlib is not installed."""
    envs = list(dict.fromkeys(row["env"] for row in rows))
    try:
        figure, panels = new_figure(len(envs))
    except MissingExtraError as error:
        warnings.warn(f"{file.name} is not drawn. {error}", stacklevel=3)
        return False
    for env, panel in zip(envs, panels, strict=True):
        own = [row for row in rows if row["env"] == env]
        labels = list(dict.fromkeys(row["label"] for row in own))[:_MAX_LABELS_DRAWN]
        backends = list(dict.fromkeys(row["backend"] for row in own))
        lines = []
        for row in (row for row in own if row["label"] in labels):
            colour = f"C{labels.index(row['label'])}"
            lines += draw_band(
                panel,
                [result.curve for result in groups[env, row["label"], row["backend"]]],
                label=f"{row['label']}, {row['backend']}" if len(backends) > 1 else row["label"],
                color=colour,
                linestyle=("-", "--", ":")[backends.index(row["backend"])],
            )
            if row["reference"] is not None:
                panel.plot(row["steps"], row["reference"], "*", color=colour, markersize=10)
        has_references = any(row["reference"] is not None for row in own)
        title = f"{env} (stars: published)" if has_references else env
        set_titles(panel, title, "steps", "return in training (offline: in evaluation)")
        add_legend(panel, lines, fontsize="x-small", ncols=len(backends))
    save_figure(figure, file)
    return True
