import json
import math
import os
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest

from tests.experiment.logs.helpers import read_csv, write


def test_late_columns_and_missing_keys_survive_a_resume(open_log, tmp_path):
    log = open_log()
    write(log, 1, {"z": 1, "a": 2})
    write(log, 2, {"b": 3, "a": 4})
    position = json.loads(json.dumps(log.position()))
    log.close()
    write(open_log(position), 3, {"z": 5})
    assert read_csv(tmp_path) == [["z", "a", "b"], ["1", "2", ""], ["", "4", "3"], ["5", "", ""]]


def test_only_a_new_column_replaces_the_file(open_log, tmp_path):
    log = open_log()
    write(log, 1, {"a": 1, "b": 2})
    with (tmp_path / "progress.csv").open() as follower:
        write(log, 2, {"a": 3})
        write(log, 3, {"a": 4, "c": 5})
        assert follower.read().split() == ["a,b", "1,2", "3,"]


def test_resuming_drops_later_rows_and_columns(open_log, tmp_path):
    log = open_log()
    write(log, 1, {"a": 1})
    position = log.position()
    write(log, 2, {"a": 2, "late": 0})
    log.close()
    write(open_log(position), 2, {"a": 20})
    assert read_csv(tmp_path) == [["a"], ["1"], ["20"]]


def test_opening_without_a_position_starts_afresh(open_log, tmp_path):
    log = open_log()
    write(log, 1, {"a": 1})
    log.open(total_steps=100, steps_done=0)
    write(log, 1, {"b": 2})
    assert read_csv(tmp_path) == [["b"], ["2"]]


def test_a_row_that_a_kill_has_cut_at_any_byte_is_dropped(open_log, tmp_path, recwarn):
    log = open_log()
    write(log, 1, {"a": 1, "text": "one"})
    path = tmp_path / "progress.csv"
    whole, position = path.stat().st_size, log.position()
    write(log, 2, {"a": 22, "text": 'é"\né'})
    log.close()
    contents = path.read_bytes()
    for size in range(whole, len(contents)):
        path.write_bytes(contents[:size])
        log = open_log(position)
        write(log, 3, {"a": 3})
        log.close()
        assert read_csv(tmp_path) == [["a", "text"], ["1", "one"], ["3", ""]]
    assert not recwarn


def test_a_deleted_file_is_reported_and_begun_again(open_log, tmp_path):
    log = open_log()
    write(log, 1, {"a": 1})
    log.close()
    (tmp_path / "progress.csv").unlink()
    write(open_log(log.position()), 2, {"a": 2})
    assert read_csv(tmp_path) == [["a"], ["2"]]
    assert "only 0 of the 1 rows" in (tmp_path / "debug.log").read_text()


def test_a_failed_rewrite_leaves_the_old_file_and_is_made_good(open_log, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    log = open_log()
    write(log, 1, {"a": 1})
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.warns(UserWarning, match="No space left"):
        write(log, 2, {"b": 2})
    with warnings.catch_warnings(action="error"):
        write(log, 3, {"b": 3})
    monkeypatch.undo()
    assert read_csv(tmp_path) == [["a"], ["1"]]
    write(log, 4, {"a": 4})
    assert read_csv(tmp_path) == [["a", "b"], ["1", ""], ["", "2"], ["", "3"], ["4", ""]]


def test_new_columns_in_every_row_do_not_cost_more_and_more(open_log, tmp_path):
    """Writing the whole file for each row would cost three times as much in the second half."""
    log, path = open_log(), tmp_path / "progress.csv"
    rewritten, last_file = [], None
    for step in range(120):
        write(log, step, {"text": "x" * 50_000, f"new{step}": step})
        status = path.stat()
        rewritten.append(status.st_size * ((status.st_ino, status.st_size) != last_file))
        last_file = status.st_ino, status.st_size
    log.close()
    assert sum(rewritten[60:]) < 1.5 * sum(rewritten[:60])
    header, *rows = read_csv(tmp_path)
    assert [row[header.index(f"new{step}")] for step, row in enumerate(rows)] == [
        str(step) for step in range(120)
    ]


def test_a_formula_is_marked_as_text(open_log, tmp_path):
    write(open_log(), 1, {"=name": "=1+1", "mention": "@a", "number": -1.5, "marked": "'=b"})
    assert read_csv(tmp_path) == [
        ["'=name", "mention", "number", "marked"],
        ["'=1+1", "'@a", "-1.5", "''=b"],
    ]


def test_floats_round_trip_exactly(open_log, tmp_path):
    values = [0.1 + 0.2, np.float32(0.1), np.float64(1 / 3), 5e-324, -math.inf, 1e300]
    write(open_log(), 1, {**dict(enumerate(values)), "nan": math.nan})
    *cells, nan = map(float, read_csv(tmp_path)[1])
    assert cells == [float(value) for value in values]
    assert math.isnan(nan)


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (np.array(1.5), "1.5"),
        (np.array([[7]]), "7"),
        (np.int64(2**62 + 1), str(2**62 + 1)),
        (np.array([[1.5], [2.5]]), "[[1.5], [2.5]]"),
        (np.array([]), "[]"),
        ([np.float32(0.5), np.arange(2)], "[0.5, [0, 1]]"),
        ({"k": np.int32(1)}, '{"k": 1}'),
        (np.bool_(True), "True"),
        (None, ""),
    ],
)
def test_arrays_and_containers_are_kept(open_log, tmp_path, value, cell):
    write(open_log(), 1, {"x": value})
    assert read_csv(tmp_path) == [["x"], [cell]]


def test_tensors_are_kept(open_log, tmp_path, backend):
    values = {"scalar": 1.5, "one": [2.5], "two": [1.0, 2.0]}
    write(open_log(), 1, {name: backend.tensor(np.array(v)) for name, v in values.items()})
    assert read_csv(tmp_path)[1] == ["1.5", "2.5", "[1.0, 2.0]"]


def test_awkward_names_and_values_survive_a_rewrite(open_log, tmp_path):
    texts = ["a,b", 'say "hi"', "two\nlines", "carriage\rreturn", "both\r\n", " é "]
    log = open_log()
    write(log, 1, {text: text for text in texts})
    write(log, 2, {"late": 1})
    assert read_csv(tmp_path) == [[*texts, "late"], [*texts, ""], [""] * len(texts) + ["1"]]


def test_a_huge_cell_survives_a_rewrite(open_log, tmp_path):
    log = open_log()
    write(log, 1, {"big": np.arange(50_000)})
    write(log, 2, {"late": 1})
    lines = (tmp_path / "progress.csv").read_text().splitlines()
    assert lines == ["big,late", f'"{list(range(50_000))}",', ",1"]


KILLED_RUN = """
import json, os, signal, sys
from garage_lite.core import tabular
from garage_lite.experiment.logs.run_log import RunLog

log = RunLog(sys.argv[1], console=False)
log.open(total_steps=5, steps_done=0)
for step in range(1, 5):
    tabular.record("step", step)
    log.write_row(step)
    if step == 2:
        print(json.dumps(log.position()), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_every_row_appears_once_after_a_kill(open_log, tmp_path):
    run = subprocess.run([sys.executable, "-c", KILLED_RUN, tmp_path], capture_output=True)
    assert run.returncode == -signal.SIGKILL, run.stderr
    assert len(read_csv(tmp_path)) == 5
    log = open_log(json.loads(run.stdout))
    for step in (3, 4, 5):
        write(log, step, {"step": step})
    assert read_csv(tmp_path) == [["step"], *([str(step)] for step in range(1, 6))]
