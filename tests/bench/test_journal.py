"""A search with Optuna that is cut off, or whose journal is damaged."""

import json
import shutil

import pytest

from garage_lite.bench import sweep
from garage_lite.bench.jobs import Result
from garage_lite.bench.pool import Pool
from garage_lite.core import StorageError
from tests.bench.helpers import ALGO, ENV

pytest.importorskip("optuna")

N_TRIALS = 8


@pytest.fixture(autouse=True)
def _runs_take_no_time(monkeypatch):
    """Each job scores at once, so that a search can be cut off at every record."""

    def run(pool, job, shares=(), goes_on=None):
        for share in (*shares, 1):
            status = "finished" if share == 1 else "pruned"
            score = -share * (job.settings["goal"] - 0.5) ** 2
            result = Result(job=job, status=status, score=score)
            if share < 1 and not goes_on(result):
                break
        pool.folder.store(result)
        return result

    monkeypatch.setattr(Pool, "run", run)


def search(out, n_trials=N_TRIALS, goal="0.0..9.0"):
    vary = {"goal": goal, "trouble": "a,b"}
    options = {"search": "optuna", "backend": "np", "n_jobs": 1, "console": False}
    trials = sweep(ALGO, ENV, vary, out, n_trials=n_trials, **options)
    return [(trial.settings, trial.score) for trial in trials]


@pytest.fixture
def unbroken(tmp_path):
    trials = search(tmp_path / "unbroken")
    assert len(trials) == N_TRIALS
    assert {score is None for _, score in trials} == {True, False}
    return trials, (tmp_path / "unbroken/optuna.log").read_bytes()


def test_a_kill_in_any_record_changes_no_trial(tmp_path, unbroken):
    trials, journal = unbroken
    lines = journal.splitlines(keepends=True)
    # The first trial, which is drawn at random, and the last two, which the model suggests.
    for n_whole in (*range(11), *range(len(lines) - 16, len(lines))):
        out = shutil.copytree(tmp_path / "unbroken", tmp_path / str(n_whole))
        (out / "optuna.log").write_bytes(b"".join(lines[:n_whole]) + lines[n_whole][:-20])
        assert search(out) == trials, n_whole


def test_a_search_in_stages_is_the_unbroken_one(tmp_path, unbroken):
    for n_trials in (2, 6, N_TRIALS):
        staged = search(tmp_path / "staged", n_trials)
    assert staged == unbroken[0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-20],
        lambda data: data[:-1],
        lambda data: data + bytes(99),
        lambda data: data.replace(b"\n", b"\r\n\r\n"),
        lambda data: b"",
    ],
    ids=["torn", "no newline", "zeros", "blank lines", "empty"],
)
def test_a_damaged_end_and_a_stale_lock(tmp_path, unbroken, damage):
    trials, journal = unbroken
    (file := tmp_path / "unbroken/optuna.log").write_bytes(damage(journal))
    file.with_name("optuna.log.lock").touch()
    assert search(file.parent) == trials
    assert search(file.parent) == trials


def test_damage_in_the_middle_is_told_and_the_file_kept(tmp_path, unbroken):
    trials, journal = unbroken
    damaged = journal[: len(journal) // 2] + b"\0" + journal[len(journal) // 2 :]
    (file := tmp_path / "unbroken/optuna.log").write_bytes(damaged)
    with pytest.warns(UserWarning, match=r"optuna\.log is damaged after \d+ of"):
        assert search(file.parent) == trials
    assert file.with_name("optuna.log.damaged").read_bytes() == damaged


def test_a_file_that_is_no_journal_is_named(tmp_path):
    (tmp_path / "optuna.log").write_text(json.dumps({"a": 1}) + "\n")
    with pytest.raises(StorageError, match=r"optuna\.log do not fit.*Delete it"):
        search(tmp_path)


def test_a_search_whose_trials_all_failed_can_be_corrected(tmp_path, monkeypatch):
    def fail(pool, job, *_):
        pool.folder.store(result := Result(job=job, status="failed", error="goal is too high"))
        return result

    with monkeypatch.context() as patch:
        patch.setattr(Pool, "run", fail)
        assert {score for _, score in search(tmp_path, 2, goal="70,80,90")} == {None}
    assert search(tmp_path, 2, goal="0.5")[0][1] == 0
