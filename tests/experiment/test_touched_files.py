"""People edit, replace, rename and delete a run's files, between runs and in mid-run."""

import csv
import io
import shutil
import signal
import sys

import numpy as np
import pytest

from garage_lite.core import StorageError
from garage_lite.experiment import LocalRunner, tabular
from garage_lite.experiment.logs.reading import Progress
from garage_lite.multiagent import train_self_play
from tests.experiment.helpers import (
    Crash,
    assert_same_run,
    crash_at,
    read_config,
    resume,
    rewrite,
    rows,
    snapshot_file,
    stored_weights,
    train,
    train_and_crash,
)


def at_epoch(epoch, action):
    return lambda runner: runner.epoch == epoch and action()


def saved_as(table, delimiter=",", decimal=".", **options):
    text = io.StringIO()
    cells = [[cell.replace(".", decimal) for cell in row] for row in table]
    csv.writer(text, delimiter=delimiter, **options).writerows(cells)
    return text.getvalue()


SPREADSHEETS = {
    "byte-order mark": lambda table: "\ufeff" + saved_as(table),
    "semicolons": lambda table: saved_as(table, ";", ","),
    "tabs": lambda table: saved_as(table, "\t"),
    "quoted": lambda table: saved_as(table, quoting=csv.QUOTE_ALL),
    "title": lambda table: saved_as([["My best run, é"], [], *table]),
    "no last newline": lambda table: saved_as(table, lineterminator="\n").rstrip(),
    "capitals": lambda table: saved_as([[f"{name.upper()} " for name in table[0]], *table[1:]]),
    "sorted backwards": lambda table: saved_as([table[0], *table[:0:-1]]),
    "a row of means": lambda table: saved_as([*table, ["mean", *table[1][1:]]]),
}


def save_again(folder, how):
    file = folder / "progress.csv"
    with file.open(newline="") as opened:
        contents = how(list(csv.reader(opened))).encode()
    file.write_bytes(contents)
    return contents


@pytest.mark.filterwarnings("ignore:.*has been changed")
@pytest.mark.parametrize("how", SPREADSHEETS)
@pytest.mark.parametrize("crash", [3, 4])
def test_resume_keeps_the_rows_that_a_spreadsheet_saved(tmp_path, unbroken, how, crash):
    train_and_crash(tmp_path, epoch=crash)
    saved = save_again(tmp_path, SPREADSHEETS[how])
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)
    if how != "byte-order mark":  # That is no edit.
        assert (tmp_path / "progress_edited.csv").read_bytes() == saved


def test_a_column_of_notes_is_kept(tmp_path):
    train_and_crash(tmp_path, epoch=3)
    notes = ["Note", "odd, this", ""]
    save_again(tmp_path, lambda t: saved_as([*r, n] for r, n in zip(t, notes, strict=True)))
    with pytest.warns(UserWarning, match=r"kept as progress_edited\.csv"):
        resume(tmp_path)
    assert [row["Note"] for row in rows(tmp_path)] == ["odd, this", *[""] * 5]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: b"PK\3\4\x14\0\0\0", "Save a workbook as CSV"),
        (lambda text: text.partition("\n")[2].encode(), "keep the names in its header"),
        (lambda text: text.replace("TotalEnv", "").replace("\n", "\r\n").encode(), "its header"),
    ],
)
def test_a_log_that_cannot_be_read_is_left_as_it_is(tmp_path, spoil, cause):
    train_and_crash(tmp_path)
    file = tmp_path / "progress.csv"
    file.write_bytes(spoiled := spoil(file.read_text()))
    with pytest.raises(StorageError, match=f"{cause}.*move the file away"):
        resume(tmp_path)
    assert file.read_bytes() == spoiled
    file.rename(tmp_path / "mine.csv")
    resume(tmp_path)
    assert [row["Epoch"] for row in rows(tmp_path)] == ["3", "4", "5", "6"]


def test_no_cell_changes_how_another_is_read(tmp_path):
    def record(runner):
        values = {"Cell": "3,4", "a;b": "1;2\t3", "loss": 0.125, "Loss": 1.234, "=x": "=" * 200_000}
        for name, value in values.items():
            tabular.record(name, value)

    with pytest.raises(Crash):
        train(tmp_path, gap=2, callbacks=[record, crash_at(4)])
    resume(tmp_path, callbacks=[record])
    progress = Progress(tmp_path / "progress.csv")
    assert progress.values("loss").tolist() == [0.125] * 6
    assert progress.values("Loss").tolist() == [1.234] * 6
    assert {record.cells[progress.columns["=x"]] for record in progress.records} == {
        "'" + "=" * 200_000
    }
    with pytest.raises(StorageError, match="name one of them exactly"):
        progress.values("LOSS")
    assert not (tmp_path / "progress_edited.csv").exists()


@pytest.mark.filterwarnings("ignore:.*has been changed")
@pytest.mark.parametrize("how", SPREADSHEETS)
def test_a_log_that_is_saved_in_mid_run_loses_nothing(tmp_path, unbroken, how):
    saved = []
    edit = at_epoch(4, lambda: saved.append(save_again(tmp_path, SPREADSHEETS[how])))
    train(tmp_path, callbacks=[edit])
    assert_same_run(tmp_path, unbroken)
    assert (tmp_path / "progress_edited.csv").read_bytes() == saved[0]


def test_files_that_are_deleted_in_mid_run_come_back(tmp_path):
    def delete():
        for name in ("progress.csv", "config.json", "best_policy.safetensors"):
            (tmp_path / "a" / name).unlink()

    train(tmp_path / "a", eval_episodes=1, callbacks=[at_epoch(6, delete)])
    train(tmp_path / "b", eval_episodes=1)
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert read_config(tmp_path / "a") == read_config(tmp_path / "b")
    np.testing.assert_equal(*(stored_weights(tmp_path / name, best=True) for name in "ab"))


def replace_by_copy(folder):
    shutil.copytree(folder, folder.with_name("copy"))
    shutil.rmtree(folder)
    folder.with_name("copy").rename(folder)


@pytest.mark.parametrize(
    "disturb", [lambda run: run.rename(run.with_name("moved")), shutil.rmtree, replace_by_copy]
)
def test_a_folder_that_goes_away_is_made_again(tmp_path, unbroken, disturb):
    run = tmp_path / "run"

    def second_writer():
        with pytest.raises(StorageError, match="Another process is writing"):
            resume(run)

    callbacks = [at_epoch(3, lambda: disturb(run)), at_epoch(4, second_writer), crash_at(5)]
    with pytest.warns(UserWarning, match="in mid-run"), pytest.raises(Crash):
        train(run, callbacks=callbacks)
    resume(run, callbacks=[crash_at(3)])  # It goes on from a snapshot of that epoch.
    assert_same_run(run, unbroken)
    assert ("Step 30\n" in (run / "debug.log").read_text()) == (disturb is not shutil.rmtree)


def test_another_run_in_its_place_is_left_alone(tmp_path, unbroken):
    run, other = tmp_path / "run", tmp_path / "other"
    train(other, seed=2)
    others_rows = rows(other)
    swap = at_epoch(3, lambda: (run.rename(tmp_path / "moved"), other.rename(run)))
    with pytest.warns(UserWarning, match="goes on in .*run_1"):
        runner = train(run, callbacks=[swap])
    assert_same_run(runner.folder, unbroken)
    assert rows(run) == others_rows


@pytest.mark.torch
def test_self_play_keeps_its_population_when_renamed(tmp_path):
    def play(name, callbacks=()):
        config = {"batch_size": 64, "n_envs": 4, "archive_gap": 1, "eval_episodes": 2}
        options = {"steps": 320, "seed": 1, "console": False, "callbacks": callbacks}
        out = tmp_path / name
        train_self_play("TicTacToe-v0", scheme="delta-uniform", out=out, config=config, **options)
        return sorted(file.name for file in out.glob("population/*"))

    with pytest.warns(UserWarning, match="moved to .*moved"):
        population = play("a", [at_epoch(2, lambda: (tmp_path / "a").rename(tmp_path / "moved"))])
    assert population == play("b")
    assert_same_run(tmp_path / "a", tmp_path / "b")


@pytest.fixture
def limit_file_size():
    """Sets how many bytes a file may have, as a full disk would. -1 lifts the limit."""
    resource = pytest.importorskip("resource")
    usual = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    signal.signal(signal.SIGXFSZ, usual)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on files")
@pytest.mark.parametrize("spare_bytes", [0, 7])
def test_a_full_disk_delays_the_logs(tmp_path, unbroken, limit_file_size, spare_bytes):
    def fill():
        limit_file_size((tmp_path / "progress.csv").stat().st_size + spare_bytes)

    with pytest.warns(UserWarning, match="Cannot write to .*progress.csv.*catch up"):
        train(tmp_path, callbacks=[at_epoch(2, fill), at_epoch(5, lambda: limit_file_size(-1))])
    assert_same_run(tmp_path, unbroken)
    assert (tmp_path / "debug.log").read_text().count("| Step ") == 6


def test_rows_that_could_not_be_written_survive_a_crash(tmp_path, unbroken):
    file = tmp_path / "progress.csv"

    def block():
        file.rename(tmp_path / "away")
        file.mkdir()

    with pytest.warns(UserWarning, match="Cannot write"), pytest.raises(Crash):
        train(tmp_path, gap=2, callbacks=[at_epoch(3, block), crash_at(5)])
    file.rmdir()
    (tmp_path / "away").rename(file)
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """A run with every snapshot, and the epoch of the best evaluation up to each epoch."""
    folder = tmp_path_factory.mktemp("evaluated")
    weights = []
    keep = lambda runner: weights.append(runner.policy.get_param_values())  # noqa: E731
    train(folder, mode="all", eval_episodes=1, eval_gap=1, callbacks=[keep])
    scores = [float(row["Evaluation/AverageReturn"]) for row in rows(folder)]
    best = [max(range(n + 1), key=lambda i: (scores[i], i)) for n in range(len(scores))]
    assert len(set(best)) > 1
    return folder, [weights[index] for index in best]


def branch(source, folder, epoch):
    runner = LocalRunner(folder, console=False)
    runner.restore(source, from_epoch=epoch)
    runner.resume(epoch)


@pytest.mark.parametrize("epoch", range(1, 7))
def test_a_branchs_best_policy_is_the_best_of_its_own_epochs(evaluated, tmp_path, epoch):
    source, best = evaluated
    branch(source, tmp_path, epoch)
    np.testing.assert_array_equal(stored_weights(tmp_path, best=True), best[epoch - 1])


def test_a_branch_of_an_older_snapshot_never_takes_a_later_best(evaluated, tmp_path):
    source = shutil.copytree(evaluated[0], tmp_path / "source")
    for epoch in (1, 6):
        rewrite(snapshot_file(source, epoch), replace=("best_policy", "unknown"))
        branch(source, tmp_path / str(epoch), epoch)
    assert not (tmp_path / "1/best_policy.safetensors").exists()
    np.testing.assert_array_equal(stored_weights(tmp_path / "6", best=True), evaluated[1][-1])
