"""The runner applies `init_from` to a new algorithm, once."""

import shutil

import numpy as np
import pytest

from garage_lite.algos import Trainable
from garage_lite.core import ConfigError, StorageError
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.np.policies import CategoricalMLPPolicy
from tests.experiment.helpers import (
    Drifter,
    assert_same_run,
    read_config,
    resume,
    set_up,
    stored_weights,
    train,
    train_and_crash,
)


class FineTuned(Drifter, Trainable):
    def __init__(self, spec, init_from):
        super().__init__(spec)
        self.init_from = init_from


def starting_from(source):
    return lambda spec: FineTuned(spec, source)


def weights(runner):
    return runner.policy.get_param_values()


def set_up_again(algo):
    runner = LocalRunner(console=False)
    runner.setup(algo, GymEnv("CartPole-v1"))
    return runner


def test_setup_applies_it_and_train_keeps_what_the_user_did_since(tmp_path, unbroken):
    runner = set_up(tmp_path, starting_from(unbroken), mode="all")
    np.testing.assert_array_equal(weights(runner), stored_weights(unbroken))
    runner.policy.set_param_values(0 * weights(runner))
    runner.train(1, 30)
    first = LocalRunner(console=False)
    first.restore(tmp_path, from_epoch=0)
    assert not weights(first).any()
    assert read_config(tmp_path)["algo"]["init_from"] == str(unbroken)


def test_a_trained_or_restored_algorithm_keeps_its_weights_in_a_new_run(tmp_path, unbroken):
    trained = train(tmp_path, starting_from(unbroken))
    for algo in (trained.algo, resume(tmp_path).algo):
        np.testing.assert_array_equal(weights(set_up_again(algo)), stored_weights(tmp_path))


def test_a_copy_of_a_trained_algorithm_keeps_its_weights_with_a_warning(unbroken):
    algo = FineTuned(GymEnv("CartPole-v1").spec, unbroken)
    algo.count_gradient_steps, before = lambda: 5, algo.policy.get_param_values()
    with pytest.warns(UserWarning, match="has trained already"):
        np.testing.assert_array_equal(weights(set_up_again(algo)), before)


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("is_set_up", [False, True])
@pytest.mark.parametrize("epoch", [1, 4])
def test_a_run_resumes_exactly_without_its_source(tmp_path, unbroken, is_deleted, is_set_up, epoch):
    make = starting_from(shutil.copytree(unbroken, tmp_path / "source"))
    train(whole := tmp_path / "whole", make)
    train_and_crash(broken := tmp_path / "broken", make, epoch=epoch)
    if is_deleted:
        shutil.rmtree(tmp_path / "source")
    runner = set_up(broken, make) if is_set_up else LocalRunner(console=False)
    runner.restore(broken)
    runner.resume()
    assert_same_run(broken, whole)


def test_a_missing_source_stops_a_new_run_before_it_writes(tmp_path):
    runner = set_up(tmp_path / "run", starting_from(tmp_path / "nowhere"))
    for start in (runner.save, lambda: runner.train(1, 30)):
        with pytest.raises(StorageError, match="nowhere"):
            start()
    assert not (tmp_path / "run").exists()


def test_a_source_that_does_not_fit_is_refused_at_setup(unbroken):
    algo = FineTuned(spec := GymEnv("CartPole-v1").spec, unbroken)
    algo.policy = CategoricalMLPPolicy(spec, hidden_sizes=(5,))
    with pytest.raises(ConfigError, match="does not fit"):
        set_up_again(algo)
