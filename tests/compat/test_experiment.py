import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from garage_lite.compat import wrap_experiment
from garage_lite.core import ConfigError, logger, tabular
from tests.compat.own_parts import set_up


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def folder_of(ctxt, seed=1, lr=0.1):
    return Path(ctxt.snapshot_dir)


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [
        ({}, "data/local/experiment/folder_of", "_1"),
        ({"prefix": "a", "name": "b", "name_parameters": "passed"}, "data/local/a/b_lr=2", "_1"),
        ({"name": "b", "name_parameters": "all"}, "data/local/experiment/b_seed=1_lr=2", "_1"),
        ({"log_dir": "here", "use_existing_dir": True}, "here", ""),
    ],
)
def test_folders_are_named_as_in_garage(tmp_path, options, first, second):
    decorated = wrap_experiment(archive_launch_repo=False, **options)(folder_of)
    assert decorated(lr=2).absolute() == tmp_path / first
    overridden = wrap_experiment(folder_of)({**options, "archive_launch_repo": False}, lr=2)
    assert overridden.absolute() == tmp_path / (first + second)
    assert json.loads((overridden / "variant.json").read_text()) == {"lr": 2}


def test_what_a_script_logs_around_its_training_is_kept_once(tmp_path):
    @wrap_experiment(log_dir="run", archive_launch_repo=False)
    def experiment(ctxt):
        logger.log("before")
        set_up(ctxt)[0].train(2, 10)
        tabular.record("Score", 3)
        logger.log(tabular)
        logger.dump_all()
        tabular.clear()

    experiment()
    assert (tmp_path / "run/debug.log").read_text().count("| before") == 1
    assert len((tmp_path / "run/progress.csv").read_text().splitlines()) == 3
    assert (tmp_path / "run/progress_1.csv").read_text().split() == ["Score", "3"]
    assert json.loads((tmp_path / "run/experiment.json").read_text())["train_args"]["n_epochs"] == 2


def test_the_launching_repository_is_recorded_without_earlier_runs(tmp_path, monkeypatch):
    (tmp_path / "launch.py").write_text("")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Start"]):
        subprocess.run(["git", *command], check=True, capture_output=True)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "launch.py", raising=False)
    _, folder = (wrap_experiment(folder_of)() for _ in range(2))
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    metadata = json.loads((folder / "metadata.json").read_text())
    assert metadata == {"githash": f"{commit}-dirty", "launcher": "launch.py"}
    with tarfile.open(folder / "launch_archive.tar.xz") as archive:
        assert archive.getnames() == ["launch.py"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([1], "keyword arguments"),
        ([{"logdir": "a"}], "log_dir"),
        ([{"snapshot_gap": 2}], "gap_overwrite"),
        ([{"snapshot_mode": "every"}], "snapshot_mode"),
        ([{"name_parameters": "some"}], "name_parameters"),
    ],
)
def test_bad_options_are_refused_before_a_folder_is_made(tmp_path, arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        wrap_experiment(folder_of)(*arguments)
    assert not list(tmp_path.iterdir())
