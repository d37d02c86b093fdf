import json

import numpy as np
import pytest

from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, PointEnv
from garage_lite.experiment import LocalRunner, Trainer, tabular
from tests.experiment.helpers import (
    BATCH_SIZE,
    N_EPOCHS,
    Drifter,
    assert_same_run,
    resume,
    rows,
    set_up,
    snapshot_epochs,
    stored_weights,
    train,
    train_and_crash,
)


def column(folder, name):
    return [row[name] for row in rows(folder)]


def test_a_run_leaves_its_files(unbroken):
    names = {file.name for file in unbroken.iterdir()}
    assert names >= {"config.json", "progress.csv", "debug.log", "policy.safetensors", "snapshots"}
    (events,) = unbroken.glob("events.out.tfevents.*")
    assert events.read_bytes().count(b"Speed") == N_EPOCHS
    assert "Speed" in (unbroken / "debug.log").read_text()
    config = json.loads((unbroken / "config.json").read_text())
    assert (config["format_version"], config["seed"], config["steps"]) == (1, 1, 180)
    assert config["policy"]["hidden_sizes"] == [4]
    assert config["versions"]["numpy"] == np.__version__


def test_there_is_one_row_for_each_epoch(unbroken):
    assert column(unbroken, "Epoch") == ["1", "2", "3", "4", "5", "6"]
    assert column(unbroken, "TotalEnvSteps") == ["30", "60", "90", "120", "150", "180"]
    header = (unbroken / "progress.csv").read_text().splitlines()[0].split(",")
    assert {"GradientSteps", "TotalTime", "AverageReturn", "Speed"} <= set(header)


def test_without_a_folder_it_trains_the_same_and_writes_nothing(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = set_up(None)
    assert runner.train(N_EPOCHS, BATCH_SIZE) == float(column(unbroken, "AverageReturn")[-1])
    np.testing.assert_array_equal(runner.policy.get_param_values(), stored_weights(unbroken))
    assert not list(tmp_path.iterdir())
    with pytest.raises(ConfigError, match="no folder"):
        runner.save()


def test_whole_episodes_give_the_average_return(tmp_path):
    returns = []

    class Episodic(Drifter):
        def train(self, runner):
            for epoch in runner.step_epochs():
                episodes = runner.obtain_episodes(epoch)
                assert len(episodes.rewards) >= BATCH_SIZE
                returns.append(episodes.lengths.mean())
            with pytest.raises(ConfigError, match="batch_size="):
                runner.obtain_episodes(1000)

    train(tmp_path, Episodic)
    assert list(map(float, column(tmp_path, "AverageReturn"))) == pytest.approx(returns)


def test_callbacks_see_each_epoch_and_add_to_its_row(tmp_path):
    train(tmp_path, callbacks=[lambda runner: tabular.record("Seen", runner.total_env_steps)])
    assert column(tmp_path, "Seen") == column(tmp_path, "TotalEnvSteps")


def test_a_stopped_run_goes_on_only_with_a_total(tmp_path, unbroken):
    train(tmp_path, callbacks=[lambda runner: runner.epoch == 2 and runner.stop()])
    assert column(tmp_path, "Epoch") == ["1", "2"]
    with pytest.warns(UserWarning, match="ended itself at epoch 2"):
        assert resume(tmp_path).epoch == 2
    resume(tmp_path, steps=N_EPOCHS * BATCH_SIZE)
    assert_same_run(tmp_path, unbroken)


def test_leaving_the_loop_finishes_that_epoch(tmp_path, unbroken):
    class Impatient(Drifter):
        def train(self, runner):
            for epoch in runner.step_epochs():
                self.update(runner.obtain_steps())
                if epoch == 2:
                    break

    train(tmp_path, Impatient)
    assert rows(tmp_path) == rows(unbroken)[:3]
    resume(tmp_path, steps=N_EPOCHS * BATCH_SIZE)
    assert_same_run(tmp_path, unbroken)


def test_a_second_loop_goes_on_from_the_first(tmp_path, unbroken):
    class TwoPhases(Drifter):
        def train(self, runner):
            for _ in zip(range(2), runner.step_epochs(), strict=False):
                self.update(runner.obtain_steps())
            super().train(runner)

    train(tmp_path, TwoPhases)
    assert_same_run(tmp_path, unbroken)


def test_save_in_a_callback_takes_that_epoch(tmp_path):
    train(tmp_path, mode="gap", gap=100, callbacks=[lambda r: r.epoch == 3 and r.save()])
    assert snapshot_epochs(tmp_path) == [0, 3, 6]


def test_save_before_training(tmp_path, unbroken):
    set_up(tmp_path).save()
    runner = LocalRunner(console=False)
    runner.restore(tmp_path)
    runner.train(N_EPOCHS, BATCH_SIZE)
    assert_same_run(tmp_path, unbroken)


def test_save_after_restore_loses_nothing(tmp_path, unbroken):
    train_and_crash(tmp_path)
    runner = LocalRunner(console=False)
    runner.restore(tmp_path)
    np.random.normal()
    runner.save()
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_a_finished_run_can_be_extended(tmp_path, unbroken):
    runner = set_up(tmp_path)
    runner.train(2, BATCH_SIZE)
    with pytest.raises(ConfigError, match="resume"):
        runner.train(4, BATCH_SIZE)
    with pytest.raises(ConfigError, match="less than is done"):
        runner.resume(1)
    runner.resume(4)
    resume(tmp_path, steps=170)
    assert_same_run(tmp_path, unbroken)
    assert json.loads((tmp_path / "config.json").read_text())["steps"] == 170
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_late_columns_survive_a_restart_and_no_row_repeats(tmp_path):
    class Late(Drifter):
        def train(self, runner):
            for epoch in runner.step_epochs():
                tabular.record("ab"[epoch > 1], epoch)

    train_and_crash(tmp_path, Late)
    resume(tmp_path)
    assert column(tmp_path, "a") == ["0", "1", "", "", "", ""]
    assert column(tmp_path, "b") == ["", "", "2", "3", "4", "5"]


def test_misuse_is_explained():
    env, runner = GymEnv("CartPole-v1"), Trainer(console=False)
    with pytest.raises(ConfigError, match="call setup"):
        runner.train(1, 10)
    with pytest.raises(ConfigError, match="needs `policy` and `train"):
        runner.setup(object(), env)
    with pytest.raises(ConfigError, match="built for"):
        runner.setup(Drifter(env.spec), PointEnv())
    runner.setup(Drifter(env.spec), env)
    with pytest.raises(ConfigError, match="nothing to resume"):
        runner.resume()
    with pytest.raises(ConfigError, match="n_epochs must be"):
        runner.train(0, 10)
    with pytest.raises(ConfigError, match="Only an algorithm"):
        next(runner.step_epochs())


def test_what_a_script_assigns_after_setup_does_not_undo_the_runs_own_changes(tmp_path):
    class Counting(Drifter):
        def __init__(self, spec, count=0):
            super().__init__(spec)
            self.count = count

        def update(self, steps):
            self.count += 1

    def run_script():
        runner = set_up(tmp_path, Counting)
        runner.algo.count = 10
        return runner

    run_script().train(2, 30)
    runner = run_script()
    runner.restore(tmp_path)
    assert runner.algo.count == 12
