"""Searches an algorithm's settings: on a grid, at random, or with Optuna."""

import dataclasses
import json
import os
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from garage_lite.bench.folder import BenchFolder
from garage_lite.bench.jobs import Job, Result, check_measure, no_success_error
from garage_lite.bench.pool import Pool
from garage_lite.bench.space import Space
from garage_lite.bench.suite import check_envs, load_suite
from garage_lite.core import ConfigError
from garage_lite.core.atomic import replacing
from garage_lite.core.errors import import_extra, unknown_name
from garage_lite.core.settings import Count, Natural, check
from garage_lite.functional import interquartile_mean
from garage_lite.recipes.env_names import as_config_entry, with_kwargs_folded

_SEARCHES = ("grid", "random", "optuna")
_PRUNING_SHARES = (0.25, 0.5, 0.75)

MakeJobs = Callable[[dict[str, Any]], list[Job]]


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
    vary: Mapping[str, Any],
    out: str | os.PathLike[str],
    *,
    search: str = "grid",
    n_trials: int | None = None,
    seeds: Sequence[int] = (1,),
    backend: str | None = None,
    steps: int | None = None,
    config: Mapping[str, Any] | None = None,
    n_episodes: int = 20,
    by: str = "score",
    search_seed: int = 0,
    n_jobs: int | None = None,
    ray: bool | str = False,
    console: bool = True,
) -> list[Trial]:
    """Returns the trials, best first. best.json gets the settings of the best in all of `out`.

    Called again with the same folder, it goes on where it stopped.

    Args:
        vary: For each setting, a list of values or a `Range`. `env_kwargs.KEY` varies one argument
            of the env.
        search: "grid", "random" or "optuna", which also gives up unpromising trials.
        n_trials: In all, 20 by default. A grid has one for each of its points.
        config: The settings that stay the same.
        by: What makes a trial best: its "score", which is its return, or its "success" rate.
        n_jobs: As for `run_suite`, and `ray` too.
    """
    if search not in _SEARCHES:
        raise ConfigError(unknown_name("search", search, _SEARCHES))
    check_measure(by)
    if search == "grid" and n_trials is not None:
        raise ConfigError("A grid tries every point: leave out the trials, or search at random.")
    space, n_trials = Space(vary), check("n_trials", 20 if n_trials is None else n_trials, Count)
    decided_by = {"seed": "seeds", "backend": "backend"} | ({"steps": "steps"} if steps else {})
    for name, instead in decided_by.items():
        if name in space.axes:
            raise ConfigError(f"A sweep cannot vary {name}, which its own `{instead}` decides.")
    rng = np.random.default_rng(check("search_seed", search_seed, Natural))
    plan = {"algorithms": [algo], "envs": [env], "backends": [backend], "seeds": seeds}
    plan.update(steps=steps, settings=config or {}, episodes=n_episodes)
    templates = load_suite(plan).jobs

    def make_jobs(varied: dict[str, Any]) -> list[Job]:
        label = ",".join(f"{name}={_text(value)}" for name, value in varied.items())
        return [
            dataclasses.replace(job, label=label, settings={**job.settings, **varied})
            for job in templates
        ]

    points = space.grid() if search == "grid" else [space.draw(rng) for _ in range(n_trials)]
    check_envs(make_jobs(points[0]))  # The env may need an argument that is varied.
    with Pool(BenchFolder(Path(out)), n_jobs=n_jobs, ray=ray, console=console) as pool:
        fixed = {**dataclasses.asdict(templates[0]), "seed": None}
        _check_unchanged(pool.folder, "fixed", fixed)
        pool.folder.about.update(name=f"Sweep of {algo} on {env}", is_sweep=True, by=by)
        pool.folder.about["n_seeds"] = len(templates)
        if search == "optuna":
            _check_unchanged(pool.folder, "goal", {"by": by})
            _check_unchanged(pool.folder, "space", space.describe())
            points = _search_with_optuna(pool, space, make_jobs, n_trials, search_seed)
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
    """The return breaks a tie in success."""

    def place(trial: Trial) -> tuple[float, float]:
        if trial.score is None:
            return np.inf, 0.0
        return -trial.score, -float(interquartile_mean([r.score for r in trial.results]))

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


def _search_with_optuna(
    pool: Pool, space: Space, make_jobs: MakeJobs, n_trials: int, seed: int
) -> list[dict[str, Any]]:
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    states, journal = optuna.trial.TrialState, optuna.storages.journal
    storage = journal.JournalStorage(
        journal.JournalFileBackend(str(pool.folder.path / "optuna.log"))
    )
    study = optuna.create_study(
        study_name="sweep", storage=storage, direction="maximize", load_if_exists=True
    )
    # Or a search that goes on would draw its first points again.
    study.sampler = optuna.samplers.TPESampler(seed=seed + len(study.trials), n_startup_trials=5)
    study.pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
    for trial in study.get_trials(states=[states.RUNNING]):
        study.tell(trial.number, state=states.FAIL)
        study.enqueue_trial(trial.params)  # Its runs go on from their snapshots.

    def run_trial(_: int) -> None:
        trial = study.ask()
        jobs = make_jobs(space.suggest(trial))
        scores: list[float] = []
        n_reports = 0

        def goes_on(score: float | None) -> bool:
            nonlocal n_reports
            trial.report(score, n_reports := n_reports + 1)
            return not trial.should_prune()

        for job in jobs:
            pool.folder.plan([job])
            shares = () if scores else _PRUNING_SHARES
            result = pool.run(job, shares, lambda early: goes_on(_measure(early, pool.folder)))
            if result.status != "finished":
                break
            scores.append(_measure(result, pool.folder))
            n_reports = len(_PRUNING_SHARES) + len(scores) - 1
            if not goes_on(statistics.mean(scores)):
                break
        trial.set_user_attr("has_ended", True)
        if len(scores) == len(jobs):
            study.tell(trial, float(interquartile_mean(scores)))
        else:
            study.tell(trial, state=states.FAIL if result.error else states.PRUNED)

    def ended() -> list[Any]:
        return [trial for trial in study.trials if trial.user_attrs.get("has_ended")]

    pool.map(run_trial, range(n_trials - len(ended())))
    return [space.suggest(optuna.trial.FixedTrial(trial.params)) for trial in ended()]


def _trial(settings: dict[str, Any], jobs: list[Job], folder: BenchFolder) -> Trial:
    results = [result for job in jobs if (result := folder.result(job))]
    scores = [_measure(result, folder) for result in results if result.status == "finished"]
    score = float(interquartile_mean(scores)) if len(scores) == len(jobs) else None
    return Trial(settings, score, results)


def _check_unchanged(folder: BenchFolder, key: str, values: dict[str, Any]) -> None:
    values = json.loads(json.dumps(values, default=repr))
    stored = folder.about.get(key, values)
    name = next((name for name in {**stored, **values} if stored.get(name) != values.get(name)), "")
    if name and any(map(folder.has_begun, folder.jobs.values())):
        raise ConfigError(
            f"{folder.path} holds a sweep with {name} {stored.get(name)}, but this one has "
            f"{values.get(name)}. Use another folder."
        )
    folder.about[key] = values


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "x".join(map(_text, value)) or "[]"
    return str(value)
