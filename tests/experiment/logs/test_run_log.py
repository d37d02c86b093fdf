import re
import subprocess
import sys

import pytest

from garage_lite.core import StateError, StorageError, logger, tabular
from garage_lite.core._dowel import dowel
from garage_lite.experiment.logs.run_log import RunLog
from tests.experiment.logs.helpers import read_csv, write


class UsersOutput(dowel.LogOutput):
    types_accepted = (str, dowel.TabularInput)

    def __init__(self):
        self.seen = []

    def record(self, data, prefix=""):
        self.seen.append(data if isinstance(data, str) else dict(data.as_dict))

    def dump(self, step=None):
        self.seen.append(step)


def test_users_outputs_get_the_rows_and_outlive_the_run(open_log, tmp_path):
    logger.add_output(output := UsersOutput())
    log = open_log()
    write(log, 5, {"a": 1})
    assert not tabular.as_dict
    log.close()
    log.close()
    logger.log("afterwards")
    assert output.seen == [{"a": 1}, 5, "afterwards"]
    assert "afterwards" not in (tmp_path / "debug.log").read_text()


def test_closing_one_run_leaves_another_open(open_log, tmp_path):
    open_log()
    open_log(folder=tmp_path / "inner").close()
    logger.log("still here")
    assert "still here" in (tmp_path / "debug.log").read_text()


def test_an_algorithm_that_logs_its_own_table_gets_one_row_an_epoch(open_log, tmp_path):
    log = open_log()
    tabular.record("a", 1)
    logger.log(tabular)
    logger.dump_all()
    tabular.clear()
    write(log, 1, {"b": 2})
    assert read_csv(tmp_path) == [["a", "b"], ["1", "2"]]


def test_rows_are_written_after_a_script_removes_all_outputs(open_log, tmp_path):
    log = open_log()
    logger.remove_all()
    write(log, 1, {"a": 1})
    assert read_csv(tmp_path) == [["a"], ["1"]]


def test_a_value_that_no_log_can_hold_gives_a_warning(open_log, tmp_path):
    with pytest.warns(UserWarning, match="Figure"):
        write(open_log(), 1, {"a": 1, "Figure": object()})
    assert read_csv(tmp_path) == [["a"], ["1"]]


def test_the_debug_log_keeps_timed_messages_and_tables_across_runs(open_log, tmp_path):
    log = open_log()
    with logger.prefix("epoch 1 | "):
        logger.log("first")
    log.close()
    write(open_log(), 64, {"Loss": 0.25, "AverageReturn": 3})
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME", (tmp_path / "debug.log").read_text())
    assert text.splitlines() == [
        "TIME | epoch 1 | first",
        "TIME | Step 64",
        "  Loss           0.25",
        "  AverageReturn  3",
    ]


def test_no_folder_means_no_files(open_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = open_log(folder=None)
    write(log, 1, {"a": 1})
    assert log.position()["rows"] == 0
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_named(open_log, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(StorageError, match="taken"):
        open_log(folder=tmp_path / "taken")


def test_a_row_needs_an_open_log():
    with pytest.raises(StateError, match="not open"):
        RunLog(None).write_row(1)


LIGHT_RUN = """
import sys
from garage_lite.core import tabular
from garage_lite.experiment.logs.run_log import RunLog

log = RunLog(sys.argv[1])
log.open(total_steps=1, steps_done=0)
tabular.record("a", 1)
log.write_row(1)
log.close()
print({"torch", "tensorflow", "matplotlib", "rich"} & sys.modules.keys())

import tensorboardX
with tensorboardX.SummaryWriter(sys.argv[1] + "/own") as writer:
    writer.add_scalar("b", 2)
"""


@pytest.mark.both
def test_logging_loads_no_framework_and_leaves_tensorboardx_whole(tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", LIGHT_RUN, tmp_path], capture_output=True, text=True
    )
    assert (run.returncode, run.stdout) == (0, "1/1 steps\nset()\n"), run.stderr
    assert list(tmp_path.glob("own/*tfevents*"))
