import json
from pathlib import Path

import pytest

from garage_lite import wrap_experiment
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.experiment import ExperimentContext, LocalRunner, set_seed
from tests.experiment.helpers import Drifter, rows, snapshot_epochs


def experiment(ctxt, seed=1, n_epochs=2):
    Path(ctxt.snapshot_dir, "notes.txt").write_text("The folder is there already.")
    set_seed(seed)
    env, runner = GymEnv("CartPole-v1"), LocalRunner(ctxt, console=False)
    runner.setup(Drifter(env.spec), env)
    runner.train(n_epochs, 20)
    return runner.folder


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_call_gets_a_folder_that_records_its_arguments(tmp_path):
    wrapped = wrap_experiment(experiment)
    first, second = wrapped(), wrapped(5, n_epochs=3)
    assert (first, second) == (tmp_path / "runs/experiment", tmp_path / "runs/experiment_1")
    config = json.loads((second / "config.json").read_text())
    assert config["arguments"] == {"seed": 5, "n_epochs": 3}
    assert (len(rows(first)), len(rows(second))) == (2, 3)


def test_options_come_from_the_decorator_or_the_call(tmp_path):
    wrapped = wrap_experiment(prefix="data", name="a", snapshot_mode="all")(experiment)
    assert wrapped() == tmp_path / "data/a"
    assert snapshot_epochs(tmp_path / "data/a") == [0, 1, 2]
    assert wrapped({"log_dir": "b", "snapshot_mode": "none"}) == tmp_path / "b"
    assert snapshot_epochs(tmp_path / "b") == []


def test_bad_options_are_explained(tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'log_dir'"):
        wrap_experiment(logdir="a")
    with pytest.raises(ConfigError, match="Did you mean 'last'"):
        wrap_experiment(experiment, snapshot_mode="lats")()
    with pytest.raises(ConfigError, match="needs snapshot_gap"):
        ExperimentContext("a", snapshot_mode="gap")
    with pytest.raises(ConfigError, match="context first"):
        wrap_experiment(lambda: None)
    assert not list(tmp_path.iterdir())
