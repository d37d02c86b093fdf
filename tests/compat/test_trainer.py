import csv

import numpy as np
import pytest

import garage_lite
from garage_lite.compat import TFTrainer, Trainer
from garage_lite.compat.experiment import LocalRunner, Snapshotter
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.sampler import LocalSampler, OnPolicyVectorizedSampler
from garage_lite.compat.trainer import NotSetupError
from garage_lite.core import ConfigError, StorageError
from tests.compat.own_parts import Climbing, Constant, Corridor, config, set_up


def column(folder, name):
    with (folder / "progress.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file)]


def history_of(folder, itr="last"):
    return Snapshotter().load(folder, itr)["algo"].history


def trained(folder, n_epochs, *mode):
    set_seed(1)
    trainer, algo = set_up(config(folder, *mode))
    trainer.train(n_epochs, batch_size=100)
    return algo


def test_an_epoch_is_whole_episodes_and_has_garages_columns(tmp_path):
    trainer, _ = set_up(config(tmp_path), noise=0)
    assert trainer.train(2, batch_size=100) == 15
    assert trainer.total_env_steps == 240
    assert column(tmp_path, "TotalEnvSteps") == [120, 240]
    assert column(tmp_path, "Evaluation/AverageReturn") == [15, 15]
    assert column(tmp_path, "Evaluation/Iteration") == [0, 2]


def test_a_restored_run_goes_on_exactly_in_the_new_folder(tmp_path):
    whole = trained(tmp_path / "whole", 4)
    trained(tmp_path / "half", 2)
    set_seed(2)
    trainer = Trainer(config(tmp_path / "rest"))
    arguments = trainer.restore(tmp_path / "half")
    assert (arguments.n_epochs, arguments.batch_size, arguments.start_epoch) == (2, 100, 2)
    assert trainer.resume(n_epochs=4) == whole.history[-1]
    assert history_of(tmp_path / "rest") == whole.history
    assert column(tmp_path / "rest", "Evaluation/Iteration") == [0, 2, 4, 6]


def test_the_cores_resume_goes_on_without_the_script(tmp_path):
    whole = trained(tmp_path / "whole", 4)
    trained(tmp_path / "half", 2)
    garage_lite.resume(tmp_path / "half", steps=400)
    assert history_of(tmp_path / "half") == whole.history


def test_resume_takes_another_batch_size(tmp_path):
    trainer, _ = set_up(config(tmp_path))
    trainer.train(1, batch_size=100)
    trainer.resume(n_epochs=2, batch_size=10, store_episodes=True)
    assert column(tmp_path, "TotalEnvSteps") == [120, 150]
    assert Snapshotter().load(tmp_path)["stats"].last_episode.lengths.tolist() == [30]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"batch_size": 0}, "batch_size must be .*, not 0"),
        ({"n_epochs": 3, "batch_size": 0}, "batch_size must be .*, not 0"),
        ({"n_epochs": 3, "batch_size": 0.5}, "batch_size must be .*, not 0"),
        ({"n_epochs": 3, "batch_size": -5}, "batch_size must be .*, not -5"),
        ({"n_epochs": 1, "batch_size": 10}, "less than is done already"),
        ({"batch_size": 10}, "no epoch would get the new batch_size"),
    ],
)
def test_resume_refuses_a_bad_size_and_leaves_the_run_as_it_was(tmp_path, arguments, words):
    trainer, _ = set_up(config(tmp_path))
    trainer.train(2, batch_size=100)
    described = (tmp_path / "experiment.json").read_text()
    with pytest.raises(ConfigError, match=words):
        trainer.resume(**arguments)
    assert trainer.batch_size == 100
    assert (tmp_path / "experiment.json").read_text() == described
    trainer.resume(n_epochs=3)
    assert column(tmp_path, "TotalEnvSteps") == [120, 240, 360]


def test_the_older_runner_resumes_with_store_paths(tmp_path):
    whole = trained(tmp_path / "whole", 2)
    trained(tmp_path / "half", 1)
    runner = LocalRunner(config(tmp_path / "half"))
    runner.restore(tmp_path / "half")
    assert runner.resume(n_epochs=2, store_paths=True) == whole.history[-1]
    assert Snapshotter().load(tmp_path / "half")["stats"].last_episode.lengths.sum() == 120


@pytest.mark.parametrize(
    ("mode", "gap", "kept"),
    [
        ("all", 1, [0, 1, 2, 3, 4, 5]),
        ("gap", 2, [0, 2, 4, 5]),
        ("gap_and_last", 3, [0, 3, 4, 5]),
        ("gap_overwrite", 2, [4, 5]),
        ("last", 1, [5]),
    ],
)
def test_snapshots_are_numbered_by_the_epoch_that_they_follow(tmp_path, mode, gap, kept):
    trained(tmp_path, 6, mode, gap)
    for itr in kept:
        saved = Snapshotter().load(tmp_path, itr)
        assert (saved["stats"].total_epoch, len(saved["algo"].history)) == (itr, itr + 1)
    assert len(history_of(tmp_path, "first")) == kept[0] + 1
    with pytest.raises(StorageError) as refusal:
        Snapshotter().load(tmp_path, 6)
    assert f"the epochs {kept}" in str(refusal.value)


def test_an_earlier_run_in_the_folder_is_set_aside(tmp_path):
    first = trained(tmp_path, 1)
    with pytest.warns(UserWarning, match="held a run"):
        trained(tmp_path, 2)
    assert history_of(tmp_path / "earlier_attempt") == first.history
    assert len(history_of(tmp_path)) == 2


def test_garages_own_snapshots_are_named_as_such(tmp_path):
    (tmp_path / "params.pkl").write_bytes(b"")
    with pytest.raises(StorageError, match="of garage itself"):
        Snapshotter().load(tmp_path)


class Counting:
    def __init__(self):
        self.epochs = []

    def train(self, trainer):
        for epoch in trainer.step_epochs():
            self.epochs.append(epoch)


def test_an_algorithm_needs_no_policy_env_or_batch_size(tmp_path):
    with TFTrainer(config(tmp_path)) as trainer:
        trainer.setup(Counting(), None)
        trainer.train(n_epochs=2)
    trainer = Trainer(config(tmp_path))
    trainer.restore(tmp_path)
    trainer.resume(n_epochs=3)
    assert Snapshotter().load(tmp_path)["algo"].epochs == [0, 1, 2]


def test_plotting_shows_an_episode_and_leaves_the_run_as_it_is(tmp_path, capsys):
    plain = trained(tmp_path, 2)
    set_seed(1)
    trainer, algo = set_up(None)
    trainer.train(2, 100, plot=True)
    assert capsys.readouterr().out.count("on the screen") == 2
    assert algo.history == plain.history


def test_a_subclass_hears_of_each_epoch():
    class Watching(Trainer):
        def save(self, epoch):
            heard.append(epoch)
            super().save(epoch)

        def log_diagnostics(self, pause_for_plot=False):
            heard.append(self.total_env_steps)

    heard, trainer = [], Watching(None)
    trainer.setup(set_up(None)[1], Corridor())
    trainer.train(2, 10)
    assert heard == [0, 30, 1, 60]


def test_a_restored_algorithm_trains_on_in_another_env(tmp_path):
    trained(tmp_path, 1)
    trainer = Trainer(None)
    trainer.restore(tmp_path)
    algo, env = trainer._algo, Corridor(7)
    algo._sampler = LocalSampler(algo.policy, env)
    trainer.setup(algo, env)
    with pytest.raises(NotSetupError, match="train then starts a new one"):
        trainer.resume()
    trainer.train(1, 10)
    assert (len(algo.history), trainer.total_env_steps) == (2, 14)


@pytest.mark.tf
def test_loading_inside_a_session_says_to_remove_it(tmp_path):
    import tensorflow as tf

    with tf.compat.v1.Session(graph=tf.Graph()), pytest.raises(ConfigError, match="Remove"):
        Snapshotter().load(tmp_path)


class OfTwentyNineteen:
    sampler_cls, max_path_length = OnPolicyVectorizedSampler, 40

    def __init__(self):
        self.policy = Constant()

    def train(self, runner):
        for _ in runner.step_epochs():
            runner.step_path = runner.obtain_samples(runner.step_itr)


@pytest.mark.parametrize(("length", "steps", "is_done"), [(30, 30, True), (50, 40, False)])
def test_the_runner_of_2019_makes_the_sampler(length, steps, is_done):
    with LocalRunner(None) as runner:
        runner.setup(OfTwentyNineteen(), Corridor(length), sampler_args={"n_envs": 2})
        runner.train(1, 60, store_paths=True)
    assert [len(path["rewards"]) for path in runner.step_path] == [steps, steps]
    assert np.flatnonzero(runner.step_path[0]["dones"]).tolist() == [steps - 1] * is_done


def test_what_is_missing_is_named():
    trainer = Trainer(None)
    with pytest.raises(NotSetupError, match="setup"):
        trainer.train(1, 100)
    trainer.setup(Climbing(Constant()), Corridor())
    with pytest.raises(ConfigError, match="_sampler"):
        trainer.train(1, 100)
    trainer, algo = set_up(None)
    with pytest.raises(ConfigError, match="batch_size"):
        trainer.train(1)
    with pytest.raises(ConfigError, match="has a sampler already"):
        trainer.setup(algo, Corridor(), sampler_cls=LocalSampler)
