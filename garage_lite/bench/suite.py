"""Suites: lists of algorithms, envs, back ends and seeds, to run in every combination."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from garage_lite.bench.folder import BenchFolder
from garage_lite.bench.jobs import Job, Result
from garage_lite.bench.pool import Pool
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, Natural, Real, check
from garage_lite.recipes.building import learning_backend
from garage_lite.recipes.config_files import (
    TEXT,
    naming_lines,
    read_settings,
    read_written,
)
from garage_lite.recipes.env_names import read_kwargs, with_kwargs_folded
from garage_lite.recipes.environment import ENV_SETTINGS, open_env, steps_in_this_process
from garage_lite.recipes.registry import algorithm_name, check_action_space, find_recipe
from garage_lite.recipes.setting_types import own_setting_types

_SHIPPED = Path(__file__).with_name("suites")
_GROUP_DEFAULTS: dict[str, Any] = {
    "algorithms": (),
    "envs": (),
    "backends": (None,),
    "seeds": (1, 2, 3),
    "steps": None,
    "settings": {},
    "episodes": 20,
    "deterministic": True,
    "label": "{algorithm}",
}
_SUITE_KEYS = ("description", "groups", "references", "reference_source", "scales")
_TEXT_KEYS = dict.fromkeys(("label", "description", "reference_source"), TEXT)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Suite:
    """Jobs, and what their report compares them with.

    Attributes:
        references: Published scores, by env and then by algorithm.
        scales: For each env, the scores that count as 0 and as 1 in summaries over envs.
    """

    name: str
    jobs: Sequence[Job]
    description: str = ""
    references: Mapping[str, Mapping[str, float]] = dataclasses.field(default_factory=dict)
    reference_source: str = ""
    scales: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)


def list_suites() -> list[Suite]:
    """The suites that come with the library."""
    return [load_suite(file) for file in sorted(_SHIPPED.glob("*.toml"))]


def load_suite(source: str | os.PathLike[str] | Mapping[str, Any], **overrides: object) -> Suite:
    """Read a suite from a file or a dict, or by the name of one that comes with the library.

    The manual's page on suites lists the keys.

    Args:
        overrides: Keys such as `seeds`, which replace those of every group. `algorithms` and `envs`
            only select among those that the suite has.
    """
    if isinstance(source, Mapping):
        return _from_data("suite", dict(source), overrides)
    file = _find(source)
    data = _read_entries(read_written(file))
    with naming_lines(file):
        return _from_data(file.stem, data, overrides)


def _read_entries(written: dict[str, Any]) -> dict[str, Any]:
    """Parse the values of a file or of one of its groups.

    A table of settings stays as it was written, since its types depend on the algorithm.
    """
    entries = read_settings(written, _TEXT_KEYS)
    if isinstance(written.get("settings"), dict):
        entries["settings"] = written["settings"]
    groups = written.get("groups")
    if isinstance(groups, dict | list):
        entries["groups"] = [
            _read_entries(group) if isinstance(group, dict) else group for group in _listed(groups)
        ]
    return entries


def _from_data(name: str, data: dict[str, Any], overrides: dict[str, Any]) -> Suite:
    _check_keys("suite key", data, [*_SUITE_KEYS, *_GROUP_DEFAULTS])
    _check_keys("suite key", overrides, _GROUP_DEFAULTS)
    overrides = {key: value for key, value in overrides.items() if value is not None}
    only = {key: _listed(overrides.pop(key)) for key in ("algorithms", "envs") if key in overrides}
    shared = {**_GROUP_DEFAULTS, **{key: data[key] for key in data.keys() - _SUITE_KEYS}}
    jobs: list[Job] = []
    for group in _listed(data.get("groups", [{}])):
        _check_keys("group key", _table("Each group", group), _GROUP_DEFAULTS)
        layers = (
            _table("settings", part.get("settings", {})) for part in (shared, group, overrides)
        )
        settings = {key: value for layer in layers for key, value in layer.items()}
        jobs += _expand({**shared, **group, **overrides, "settings": settings})
    for job, other in itertools.pairwise(sorted(jobs, key=lambda job: job.path)):
        if job.path == other.path:
            raise ConfigError(f"The suite has {job} twice. Give one of the groups a label.")
    references = {
        env: {
            algorithm_name(algorithm): check(f"The reference for {env}", score, Real)
            for algorithm, score in _table(f"references.{env}", scores).items()
        }
        for env, scores in _table("references", data.get("references", {})).items()
    }
    scales = _table("scales", data.get("scales", {}))
    _check_keys("env with a reference or a scale", {**references, **scales}, {j.env for j in jobs})
    return Suite(
        name=name,
        jobs=_select(jobs, **only),
        description=str(data.get("description") or ""),
        references=references,
        reference_source=str(data.get("reference_source") or ""),
        scales={env: _scale(env, pair) for env, pair in scales.items()},
    )


def run_suite(
    suite: Suite | str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str],
    *,
    n_jobs: int | None = None,
    ray: bool | str = False,
    console: bool = True,
) -> list[Result]:
    """Run what is not finished in `out` yet, going on with runs that were interrupted or failed.

    Args:
        n_jobs: Runs at a time. By default one for each core of the machine or the cluster.
        ray: True for the Ray cluster that is running or named in `RAY_ADDRESS`, or an address.
    """
    suite = suite if isinstance(suite, Suite) else load_suite(suite)
    check_envs(suite.jobs)
    with Pool(BenchFolder(Path(out)), n_jobs=n_jobs, ray=ray, console=console) as pool:
        about = {key: value for key, value in vars(suite).items() if key != "jobs"}
        pool.folder.about.update(about)
        pool.folder.plan(suite.jobs)
        return pool.map(pool.run, suite.jobs)


def check_envs(jobs: Sequence[Job]) -> None:
    """Make each env once, so that a misspelt one is reported before any run starts."""
    specs: dict[str, EnvSpec] = {}
    for job in jobs:
        settings = with_kwargs_folded(job.settings)
        options: dict[str, Any] = {key: settings.get(key) for key in ENV_SETTINGS}
        options["vectorized"] = steps_in_this_process(settings)
        key = repr((job.env_to_make, options))
        if key not in specs:
            with contextlib.closing(open_env(job.env_to_make, **options)) as opened:
                specs[key] = opened.spec
        check_action_space(find_recipe(job.algorithm), specs[key])


def _find(source: str | os.PathLike[str]) -> Path:
    shipped = {file.stem: file for file in _SHIPPED.glob("*.toml")}
    file = shipped.get(os.fspath(source).lower().replace("_", "-"), Path(source))
    if not (file.suffix or file.is_file()):
        raise ConfigError(f"{unknown_name('suite', os.fspath(source), shipped)} Or name a file.")
    return file


def _expand(group: dict[str, Any]) -> Iterator[Job]:
    """A job for each combination of a group's envs, algorithms, back ends and seeds."""
    axes = {key: _listed(group[key]) for key in ("envs", "algorithms", "backends", "seeds")}
    for key, values in axes.items():
        if not values:
            raise ConfigError(f"The suite has no {key}: list some, at its top or in each group.")
    for name in ("seed", "backend"):
        if name in group["settings"] and "format_version" not in group["settings"]:
            raise ConfigError(f"{name} would have no effect among the settings: use `{name}s`.")
    for env, given, backend, seed in itertools.product(*axes.values()):
        if not isinstance(given, str):
            raise ConfigError(f"A suite takes algorithms by name. Register {given!r} first.")
        recipe = find_recipe(given)
        settings = read_settings(group["settings"], own_setting_types(recipe))
        env_id, settings = _read_env(env, settings)
        env_name = _env_name(env_id, read_kwargs(settings.get("env_kwargs")))
        yield Job(
            algorithm=recipe.name,
            env=env_name,
            env_id=None if env_name == env_id else env_id,
            label=str(group["label"]).replace("{algorithm}", recipe.name),
            backend=learning_backend(backend, recipe),
            seed=check("Each seed", seed, Natural),
            steps=check("steps", group["steps"], Count | None),
            settings=settings,
            episodes=check("episodes", group["episodes"], Count),
            deterministic=check("deterministic", group["deterministic"], bool),
        )


def _read_env(entry: object, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The id of an entry of `envs`, and the settings with its arguments in `env_kwargs`."""
    folded = with_kwargs_folded(settings)
    if not isinstance(entry, Mapping):
        return str(entry), folded
    if len(entry) != 1:
        raise ConfigError(
            f"An entry of envs must be an id or {{id: {{arguments}}}}, not {entry!r}."
        )
    ((env_id, own),) = entry.items()
    kwargs = read_kwargs(folded.get("env_kwargs")) | read_kwargs(own, f"The arguments of {env_id}")
    return str(env_id), {**folded, "env_kwargs": kwargs}


def _env_name(env_id: str, kwargs: Mapping[str, object]) -> str:
    """The env's name in reports, such as `Meta-World/MT1[env_name=reach-v3]`."""

    def text(value: object) -> str:
        is_word = isinstance(value, str) and re.fullmatch(r"[a-z][\w-]*", value)
        return str(value) if is_word else repr(value)

    arguments = " ".join(f"{name}={text(value)}" for name, value in sorted(kwargs.items()))
    return f"{env_id}[{arguments}]" if arguments else env_id


def _select(jobs: list[Job], algorithms: Sequence[str] = (), envs: Sequence[str] = ()) -> list[Job]:
    algorithms = [algorithm_name(name) for name in algorithms]
    _check_keys("algorithm of this suite", algorithms, {job.algorithm for job in jobs})
    jobs = [job for job in jobs if job.algorithm in algorithms or not algorithms]
    names = {name for job in jobs for name in (job.env, job.env_to_make)}
    _check_keys("env of this suite", envs, names)
    return [job for job in jobs if job.env in envs or job.env_to_make in envs or not envs]


def _scale(env: str, pair: object) -> list[float]:
    bounds = [check(f"The scale of {env}", bound, Real) for bound in _listed(pair)]
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise ConfigError(f"The scale of {env} must be a poor score and a good one, not {pair!r}.")
    return bounds


def _check_keys(kind: str, given: Iterable[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise ConfigError(unknown_name(kind, key, known))


def _table(name: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{name} must be a table of names and values, not {value!r}.")
    return value


def _listed(value: object) -> list[Any]:
    """The value as a list. A text is split at its commas."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(value) if isinstance(value, list | tuple | range) else [value]
