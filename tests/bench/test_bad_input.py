"""Mistakes in a suite or a sweep, and folders that cannot be used. No run starts."""

import json
import threading

import pytest

from garage_lite import register_algorithm
from garage_lite.bench import load_suite, run_suite, sweep, write_report
from garage_lite.core import ConfigError, StorageError
from garage_lite.recipes.registry import ALGORITHMS
from tests.bench.helpers import ALGO, ENV, make

SUITE = {"algorithms": [ALGO], "envs": [ENV], "backends": ["np"], "seeds": [1]}
JOB = {"algorithm": "ppo", "env": "A-v0", "label": "ppo", "backend": "torch", "seed": 1}
PLAN, RESULT = "plan.json", "runs/A-v0/ppo/torch-1/result.json"


def write(file, **fields):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"format_version": 1, **fields}))


def small_sweep(out, **options):
    return sweep(ALGO, ENV, {"goal": [1]}, out, backend="np", console=False, **options)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"settings": {"seed": 1}}, "seed would have no effect .* use `seeds`"),
        ({"algorithms": [make]}, "takes algorithms by name"),
        ({"envs": [{"A-v0": {}, "B-v0": {}}]}, r"must be an id or \{id: \{arguments\}\}"),
        ({"settings": ["lr"]}, "settings must be a table of names and values"),
    ],
)
def test_a_mistake_in_a_suite_is_named(entries, words):
    with pytest.raises(ConfigError, match=words):
        load_suite(SUITE | entries)


def test_a_sweep_refuses_an_unknown_measure(tmp_path):
    with pytest.raises(ConfigError, match="measure to rank by 'speed'"):
        small_sweep(tmp_path, by="speed")


def test_a_sweep_by_success_needs_runs_that_report_it(tmp_path):
    outcome = {"status": "finished", "score": 1.0, "curve": [[1], [0]]}
    (job,) = load_suite(SUITE, label="goal=1").jobs
    write(tmp_path / job.path / "result.json", **outcome)
    with pytest.raises(ConfigError, match=r"No run .* has a success rate"):
        small_sweep(tmp_path, by="success")


@pytest.fixture
def unsendable_suite():
    """Its algorithm holds a lock, so its run fails before a process starts."""
    lock = threading.Lock()

    def make_with_lock(env_spec, backend):
        with lock:
            return make(env_spec, backend)

    register_algorithm("locked", make_with_lock)
    yield SUITE | {"algorithms": ["locked"]}
    del ALGORITHMS["locked"]


def test_an_algorithm_that_cannot_be_pickled_fails_its_run(tmp_path, unsendable_suite):
    (result,) = run_suite(unsendable_suite, tmp_path, console=False)
    assert result.status == "failed"
    assert "locked cannot be sent to another process: cannot pickle" in result.error


@pytest.mark.parametrize("name", [PLAN, RESULT])
@pytest.mark.parametrize(
    "text",
    [
        '{"format_ver',
        "[1]",
        "{}",
        '{"format_version": 1}',
        '{"format_version": 1, "about": {}, "jobs": [{}], "curve": []}',
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, text):
    write(tmp_path / PLAN, about={}, jobs=[JOB])
    write(tmp_path / RESULT)
    (tmp_path / name).write_text(text)
    with pytest.raises(StorageError, match=rf"Cannot read .*{name}: .* Delete it"):
        write_report(tmp_path)


def test_a_result_that_cannot_be_written_is_named(tmp_path, unsendable_suite):
    (tmp_path / "runs").touch()
    with pytest.raises(StorageError, match=r"Cannot write .*result\.json"):
        run_suite(unsendable_suite, tmp_path, console=False)


def test_a_report_that_cannot_be_written_is_named(tmp_path):
    write(tmp_path / PLAN, about={}, jobs=[JOB])
    (tmp_path / "report.md").mkdir()
    with pytest.raises(StorageError, match=r"Cannot write the report: .*report\.md"):
        write_report(tmp_path)


def test_a_journal_that_cannot_be_opened_is_named(tmp_path):
    pytest.importorskip("optuna")
    (tmp_path / "optuna.log").mkdir()
    with pytest.raises(StorageError, match=r"Cannot use .*optuna\.log"):
        small_sweep(tmp_path, search="optuna")
