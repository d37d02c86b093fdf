"""The folder of a suite or a sweep: its plan, its runs and their results."""

import dataclasses
import json
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from garage_lite.bench.jobs import Job, Result
from garage_lite.core import ConfigError, StorageError
from garage_lite.core.atomic import replacing
from garage_lite.experiment.curves import Curve
from garage_lite.experiment.files import container

_T = TypeVar("_T")
_PLAN, _RESULT = "plan.json", "result.json"


class BenchFolder:
    """Holds plan.json, and a result.json in each run's folder.

    Attributes:
        about: What the report says beside the results: a name, references and scales.
        jobs: All that were ever planned here, by their paths.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lock = threading.Lock()
        about, jobs = _read(self.path / _PLAN, _as_plan) or ({}, {})
        self.about: dict[str, Any] = about
        self.jobs: dict[Path, Job] = jobs

    def plan(self, jobs: Iterable[Job]) -> None:
        """Add jobs to plan.json. A job is refused if a different one has begun in its folder."""
        with self._lock:
            planned = dict(self.jobs)
            for job in jobs:
                old, new = _as_stored(planned.get(job.path, job)), _as_stored(job)
                if old != new and self.has_begun(job):
                    name = next(name for name in new if old[name] != new[name])
                    raise ConfigError(
                        f"{self.path} holds {job} with {name} {old[name]}, but now it has "
                        f"{new[name]}. Use another folder, or another label."
                    )
                planned[job.path] = job
            self.jobs = planned
            _write(
                self.path / _PLAN,
                {"about": self.about, "jobs": [*map(_as_stored, planned.values())]},
            )

    def has_begun(self, job: Job) -> bool:
        """Whether the job has a snapshot to resume from, or has finished."""
        result = self.result(job)
        has_snapshot = any((self.path / job.path).glob("snapshots/*"))
        return has_snapshot or (result is not None and result.status == "finished")

    def result(self, job: Job) -> Result | None:
        def as_result(fields: dict[str, Any]) -> Result:
            return Result(**{**fields, "job": job, "curve": Curve(*fields["curve"])})

        return _read(self.path / job.path / _RESULT, as_result)

    def store(self, result: Result) -> None:
        _write(self.path / result.job.path / _RESULT, dataclasses.asdict(result))


def _as_stored(job: Job) -> dict[str, object]:
    try:
        return dict(json.loads(json.dumps(dataclasses.asdict(job))))
    except TypeError as error:
        raise ConfigError(
            f"The settings of {job} must be plain data, so that they can be stored: {error}. "
            "Write a schedule as {'start': 1e-3, 'end': 0}."
        ) from None


def _as_plan(fields: dict[str, Any]) -> tuple[dict[str, Any], dict[Path, Job]]:
    jobs = [Job(**each) for each in fields["jobs"]]
    return dict(fields["about"]), {job.path: job for job in jobs}


def _read(file: Path, build: Callable[[dict[str, Any]], _T]) -> _T | None:
    """What `build` makes of the file's fields, or None if there is no such file."""
    try:
        fields = dict(json.loads(file.read_text("utf-8-sig")))
        container.check_version(file, "bench", int(fields.pop("format_version")))
        return build(fields)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except StorageError:  # Another version's file is not damaged.
        raise
    except (KeyError, OSError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise StorageError(f"Cannot read {file}: {cause}. Delete it, and run again.") from None


def _write(file: Path, fields: dict[str, object]) -> None:
    text = json.dumps({"format_version": container.VERSIONS["bench"], **fields})
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as partial:
            partial.write_text(text + "\n", "utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write {file}: {error}.") from None
