"""Searches an algorithm's settings: on a grid, at random, or with Optuna."""

import dataclasses
import functools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from garage_lite.bench.folder import BenchFolder
from garage_lite.bench.jobs import Job, Result, check_measure, no_success_error
from garage_lite.bench.journal import discard_journal
from garage_lite.bench.optuna_search import OptunaSearch
from garage_lite.bench.pool import Pool
from garage_lite.bench.space import Point, Range, Space
from garage_lite.bench.suite import check_envs, load_suite
from garage_lite.core import ConfigError
from garage_lite.core.atomic import replacing
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, Natural, check
from garage_lite.functional import interquartile_mean
from garage_lite.recipes.env_names import as_config_entry, with_kwargs_folded
from garage_lite.recipes.registry import find_recipe
from garage_lite.recipes.setting_types import own_setting_types

_SEARCHES = ("grid", "random", "optuna")


class Trial(NamedTuple):
    """One choice of the varied settings. Its score is None unless every seed finished.

    In a sweep by "success", the score is the success rate.
    """

    settings: dict[str, Any]
    score: float | None
    results: list[Result]


def sweep(
    algo: str,
    env: str,
    vary: Mapping[str, Sequence[object] | Range],
    out: str | os.PathLike[str],
    *,
    search: str = "grid",
    n_trials: int | None = None,
    seeds: Sequence[int] = (1,),
    backend: str | None = None,
    steps: int | None = None,
    config: Mapping[str, object] | None = None,
    n_episodes: int = 20,
    by: str = "score",
    search_seed: int = 0,
    n_jobs: int | None = None,
    ray: bool | str = False,
    console: bool = True,
) -> list[Trial]:
    """Train with many choices of settings, and return the trials, best first.

    best.json gets the settings of the best trial in `out`, earlier calls' included. If it is called
    again with the same folder, the sweep goes on where it stopped.

    Args:
        vary: For each setting, a list of values or a `Range`. `env_kwargs.KEY` varies one argument
            of the env.
        search: "grid", "random" or "optuna", which also gives up unpromising trials.
        n_trials: How many trials in all, 20 by default. A grid has one for each of its points.
        config: The settings that stay the same.
        by: What makes a trial best: its "score", which is its return, or its "success" rate.
        n_jobs: As for `run_suite`.
        ray: As for `run_suite`.
    """
    if search not in _SEARCHES:
        raise ConfigError(unknown_name("search", search, _SEARCHES))
    check_measure(by)
    if search == "grid" and n_trials is not None:
        raise ConfigError("A grid tries every point: leave out the trials, or search at random.")
    space = Space(vary, own_setting_types(find_recipe(algo)))
    n_trials = check("n_trials", 20 if n_trials is None else n_trials, Count)
    decided_by = {"seed": "seeds", "backend": "backend"}
    if steps:
        decided_by["steps"] = "steps"
    for name, instead in decided_by.items():
        if name in space.axes:
            raise ConfigError(f"A sweep cannot vary {name}, which its own `{instead}` decides.")
    rng = np.random.default_rng(check("search_seed", search_seed, Natural))
    plan = {
        "algorithms": [algo],
        "envs": [env],
        "backends": [backend],
        "seeds": seeds,
        "steps": steps,
        "settings": config or {},
        "episodes": n_episodes,
    }
    templates = load_suite(plan).jobs

    def make_jobs(varied: Point) -> list[Job]:
        label = space.label(varied)
        return [
            dataclasses.replace(job, label=label, settings={**job.settings, **varied})
            for job in templates
        ]

    points = space.grid() if search == "grid" else [space.draw(rng) for _ in range(n_trials)]
    check_envs(make_jobs(points[0]))  # The env may need an argument that is varied.
    with Pool(BenchFolder(Path(out)), n_jobs=n_jobs, ray=ray, console=console) as pool:
        fixed = {**dataclasses.asdict(templates[0]), "seed": None}
        has_changed = _record_about(pool.folder, "fixed", fixed)
        pool.folder.about.update(name=f"Sweep of {algo} on {env}", is_sweep=True, by=by)
        pool.folder.about["n_seeds"] = len(templates)
        if search == "optuna":
            has_changed |= _record_about(pool.folder, "goal", {"by": by})
            has_changed |= _record_about(pool.folder, "space", space.describe())
            if has_changed:  # The journal belongs to another search, none of whose runs began.
                discard_journal(pool.folder.path)
            pool.folder.plan([])  # This writes the space to disk, before the journal relies on it.
            measure = functools.partial(_measure, folder=pool.folder)
            points = OptunaSearch(pool, space, make_jobs, measure, search_seed).run(n_trials)
        else:
            jobs = {job.path: job for point in points for job in make_jobs(point)}.values()
            pool.folder.plan(jobs)
            pool.map(pool.run, jobs)
        by_path = {make_jobs(point)[0].path: point for point in points}
        trials = [_trial(point, make_jobs(point), pool.folder) for point in by_path.values()]
        finished = [r for trial in trials for r in trial.results if r.status == "finished"]
        if by == "success" and finished and all(result.success is None for result in finished):
            raise no_success_error(pool.folder.path)
        _write_best(pool.folder, templates)
    return _best_first(trials)


def _best_first(trials: list[Trial]) -> list[Trial]:
    """Sort the trials. A tie in success is broken by the return."""

    def place(trial: Trial) -> tuple[float, float]:
        if trial.score is None:
            return np.inf, 0.0
        returns = [result.score for result in trial.results if result.score is not None]
        return -trial.score, -float(interquartile_mean(returns))

    return sorted(trials, key=place)


def _measure(result: Result, folder: BenchFolder) -> float:
    return (result.success if folder.about["by"] == "success" else result.score) or 0.0


def _write_best(folder: BenchFolder, templates: Sequence[Job]) -> None:
    trials = [
        _trial(settings, [dataclasses.replace(job, label=label) for job in templates], folder)
        for label, settings in {job.label: job.settings for job in folder.jobs.values()}.items()
    ]
    if (best := _best_first(trials)[0]).score is not None:
        settings = with_kwargs_folded(best.settings)
        for key in settings.keys() & {"env_kwargs", "env_wrappers"}:
            settings[key] = as_config_entry(settings[key])
        with replacing(folder.path / "best.json") as partial:
            partial.write_text(json.dumps(settings, indent=2) + "\n", "utf-8")


def _trial(settings: Point, jobs: list[Job], folder: BenchFolder) -> Trial:
    results = [result for job in jobs if (result := folder.result(job))]
    scores = [_measure(result, folder) for result in results if result.status == "finished"]
    score = float(interquartile_mean(scores)) if len(scores) == len(jobs) else None
    return Trial(settings, score, results)


def _record_about(folder: BenchFolder, key: str, values: Mapping[str, object]) -> bool:
    """Store part of the sweep's set-up in `folder.about`. Returns whether it has changed.

    A change is refused once a run has begun.
    """
    values = json.loads(json.dumps(values, default=repr))
    stored = folder.about.get(key, values)
    name = next((name for name in {**stored, **values} if stored.get(name) != values.get(name)), "")
    if name and any(map(folder.has_begun, folder.jobs.values())):
        raise ConfigError(
            f"{folder.path} holds a sweep with {name} {stored.get(name)}, but this one has "
            f"{values.get(name)}. Use another folder."
        )
    folder.about[key] = values
    return bool(name)
