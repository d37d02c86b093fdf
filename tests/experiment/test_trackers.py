"""The real packages, offline. They are installed beside torch."""

import json
import random
import sys

import pytest

from garage_lite.core import ConfigError
from garage_lite.core.errors import MissingExtraError
from garage_lite.experiment import ExperimentContext, LocalRunner, load_policy, tabular
from tests.experiment.helpers import (
    assert_same_run,
    read_config,
    resume,
    rows,
    train,
    train_and_crash,
    train_built_in,
)


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    return pytest.importorskip("mlflow")


@pytest.fixture
def wandb(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_SILENT", "true")
    for kind in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{kind}", str(tmp_path))
    module = pytest.importorskip("wandb")
    yield module
    module.teardown()


def mlflow_runs(mlflow):
    client = mlflow.MlflowClient()
    return client.search_runs([each.experiment_id for each in client.search_experiments()])


def history(mlflow, run, name):
    found = mlflow.MlflowClient().get_metric_history(run.info.run_id, name)
    return sorted((metric.step, metric.value) for metric in found)


def logged(folder, name):
    return [(int(row["TotalEnvSteps"]), float(row[name])) for row in rows(folder)]


@pytest.mark.torch
def test_mlflow_gets_the_config_every_row_and_the_policy(mlflow, tmp_path, monkeypatch):
    def awkward(runner):
        for name, value in {"a|b $": 1, "../up": 2, "text": "words"}.items():
            tabular.record(name, value)

    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    folder = tmp_path / "run"
    train_built_in("ppo", "torch", folder, lr=0.01, trackers=["mlflow"], callbacks=[awkward])
    (run,) = mlflow_runs(mlflow)
    assert mlflow.get_experiment(run.info.experiment_id).name == "mine"
    assert (run.info.status, run.info.run_name) == ("FINISHED", "run")
    assert (run.data.params["lr"], run.data.params["env"]) == ("0.01", "CartPole-v1")
    assert history(mlflow, run, "AverageReturn") == logged(folder, "AverageReturn")
    assert (run.data.metrics["a_b _"], run.data.metrics["_/up"]) == (1, 2)
    files = mlflow.MlflowClient().download_artifacts(run.info.run_id, "", str(tmp_path))
    stored, own = (load_policy(path).get_param_values().tolist() for path in (files, folder))
    assert stored == own
    assert mlflow.active_run() is None


@pytest.mark.torch
@pytest.mark.parametrize(
    "go_on", [resume, lambda f: train(f, gap=2, resume=True, trackers="mlflow")]
)
def test_mlflow_continues_the_tracked_run(mlflow, tmp_path, unbroken, go_on):
    train_and_crash(tmp_path / "run", trackers=[mlflow])
    assert [run.info.status for run in mlflow_runs(mlflow)] == ["FAILED"]
    go_on(tmp_path / "run")
    (run,) = mlflow_runs(mlflow)
    assert history(mlflow, run, "Speed") == logged(unbroken, "Speed")
    assert run.info.status == "FINISHED"


@pytest.mark.torch
def test_a_lost_log_leaves_no_gap_in_the_tracked_run(mlflow, tmp_path, unbroken):
    train_and_crash(tmp_path / "run", trackers=["mlflow"])
    (tmp_path / "run/progress.csv").unlink()
    resume(tmp_path / "run")
    (run,) = mlflow_runs(mlflow)
    assert history(mlflow, run, "Speed") == logged(unbroken, "Speed")


@pytest.mark.torch
def test_a_branch_is_a_tracked_run_of_its_own(mlflow, tmp_path):
    train(tmp_path / "a", mode="all", trackers=["mlflow"])
    runner = LocalRunner(tmp_path / "b", console=False)
    runner.restore(tmp_path / "a", from_epoch=2)
    runner.resume(3)
    lengths = {run.info.run_name: len(history(mlflow, run, "Speed")) for run in mlflow_runs(mlflow)}
    assert lengths == {"a": 6, "b": 3}


@pytest.mark.torch
def test_without_a_server_mlflow_writes_to_mlruns(mlflow, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    monkeypatch.chdir(tmp_path)
    train(tmp_path / "run", trackers=["mlflow"])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    assert [run.data.metrics["Epoch"] for run in mlflow_runs(mlflow)] == [6]


@pytest.mark.torch
def test_a_tracker_that_fails_for_a_while_catches_up(mlflow, tmp_path, unbroken, monkeypatch):
    def unreachable(*args, **kwargs):
        raise ConnectionError(f"retry in {random.random()} s")

    def mend(runner):
        if runner.epoch == 4:
            monkeypatch.setattr(mlflow.MlflowClient, "log_batch", working)

    working = mlflow.MlflowClient.log_batch
    monkeypatch.setattr(mlflow.MlflowClient, "log_batch", unreachable)
    with pytest.warns(UserWarning, match="mlflow failed") as warned:
        train(tmp_path / "run", trackers=["mlflow"], callbacks=[mend])
    assert len([each for each in warned if "failed" in str(each.message)]) == 1
    assert_same_run(tmp_path / "run", unbroken)
    (run,) = mlflow_runs(mlflow)
    assert history(mlflow, run, "Speed") == logged(unbroken, "Speed")


@pytest.mark.torch
def test_a_tracker_that_never_works_gets_the_run_on_resume(mlflow, tmp_path, unbroken):
    (tmp_path / "store").write_text("A file is in the way.")
    with pytest.warns(UserWarning, match="resuming the run would send"):
        train(tmp_path / "run", trackers=["mlflow"])
    assert_same_run(tmp_path / "run", unbroken)
    assert "mlflow failed" in (tmp_path / "run/debug.log").read_text()
    (tmp_path / "store").unlink()
    resume(tmp_path / "run")
    (run,) = mlflow_runs(mlflow)
    assert history(mlflow, run, "Speed") == logged(unbroken, "Speed")


def wandb_records(file):
    """The file is a LevelDB log: a header, then blocks of 32 KiB that hold pieces of records."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, position, pieces = file.read_bytes(), 7, b""
    while position < len(data):
        if (left := -position % 2**15) < 7:
            position += left
        size = int.from_bytes(data[position + 4 : position + 6], "little")
        kind, pieces = data[position + 6], pieces + data[position + 7 : position + 7 + size]
        position += 7 + size
        if kind in (1, 4):  # A whole record, or the last piece of one.
            yield Record.FromString(pieces)
            pieces = b""


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@pytest.mark.torch
def test_wandb_gets_the_config_every_row_and_the_policy_across_a_resume(wandb, tmp_path, unbroken):
    train_and_crash(tmp_path / "run", trackers=["wandb"])
    resume(tmp_path / "run")
    wandb.teardown()
    assert_same_run(tmp_path / "run", unbroken)
    files = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"), key=lambda f: f.stat().st_mtime)
    assert len(files) == 2
    assert files[0].name == files[1].name  # It has the id, by which they become one run.
    records = list(wandb_records(files[1]))
    history = [as_dict(record.history.item) for record in records if record.HasField("history")]
    assert [(row["TotalEnvSteps"], row["Speed"]) for row in history] == logged(unbroken, "Speed")
    config = as_dict(item for record in records for item in record.config.update)
    assert config["sampler"] == read_config(tmp_path / "run")["sampler"]
    (artifact,) = [record.artifact for record in records if record.HasField("artifact")]
    assert [entry.path for entry in artifact.manifest.contents] == ["policy.safetensors"]


@pytest.mark.torch
def test_a_wandb_that_cannot_start_does_not_end_the_run(wandb, tmp_path, unbroken, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "a/b")
    with pytest.warns(UserWarning, match="wandb failed"):
        train(tmp_path / "run", trackers=["wandb"])
    assert_same_run(tmp_path / "run", unbroken)


def test_an_unknown_tracker_is_refused():
    with pytest.raises(ConfigError, match=r"'wnadb'.*wandb"):
        ExperimentContext("a", trackers=["wnadb"])


def test_a_tracker_that_is_not_installed_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(MissingExtraError, match=r"garage-lite\[wandb\]"):
        train(tmp_path, trackers=["wandb"])
    assert not list(tmp_path.iterdir())
