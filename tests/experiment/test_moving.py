"""Runs of the built-in algorithms, loaded again and on other back ends and devices."""

import json

import numpy as np
import pytest

from garage_lite.experiment import LocalRunner, load_policy
from tests.conftest import has_gpu
from tests.experiment.helpers import (
    Crash,
    assert_same_run,
    crash_at,
    resume,
    rewrite,
    rows,
    snapshot_file,
    stored_weights,
    train_built_in,
)


def whole_and_broken(algo, backend, tmp_path, **config):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train_built_in(algo, backend, whole, n_epochs=4, **config)
    with pytest.raises(Crash):
        train_built_in(algo, backend, broken, n_epochs=4, callbacks=[crash_at(3)], **config)
    return whole, broken


def test_loading_five_times_changes_no_setting(tmp_path, backend_name):
    whole, broken = whole_and_broken("dqn", backend_name, tmp_path, n_envs=4)
    for _ in range(5):
        runner = LocalRunner()
        runner.restore(broken)
        runner.save()
    assert resume(broken).algo.target_update_every == 48
    assert_same_run(broken, whole)
    assert (broken / "config.json").read_text() == (whole / "config.json").read_text()


@pytest.mark.both
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize(("first", "second"), [("torch", "tf"), ("tf", "torch")])
def test_a_run_continues_on_the_other_back_end(tmp_path, algo, first, second):
    whole, broken = whole_and_broken(algo, first, tmp_path)
    resume(broken, backend=second)
    assert load_policy(broken).backend_name == second
    assert json.loads((broken / "config.json").read_text())["backend"] == second
    np.testing.assert_allclose(stored_weights(broken), stored_weights(whole), atol=1e-4)
    for name in ("GradientSteps", "AverageReturn"):
        assert [row[name] for row in rows(broken)] == [row[name] for row in rows(whole)]


@pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")
def test_files_from_a_gpu_open_on_a_cpu(tmp_path, backend_name):
    whole, broken = whole_and_broken("ppo", backend_name, tmp_path)
    weights = stored_weights(broken)
    for file in (broken / "policy.safetensors", snapshot_file(broken, 2)):
        rewrite(file, replace=("cpu", "cuda"))
    np.testing.assert_array_equal(stored_weights(broken), weights)
    with pytest.warns(UserWarning, match="there is no cuda"):
        assert resume(broken).policy.device == "cpu"
    assert_same_run(broken, whole)
    assert json.loads((broken / "config.json").read_text())["device"] == "cpu"
