import csv
import os

import numpy as np
import psutil
import pytest

import garage_lite
from garage_lite.algos import ParallelTrainer
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.recipes import make_algorithm
from garage_lite.sampler import WorkerError
from tests.algos.model_based.helpers import LinearSystem, tiny_model_based

CONFIG = {
    **tiny_model_based("me-ppo"),
    "asynchronous": True,
    "hidden_sizes": (4,),
    "batch_size": 30,
    "exchange_every": 7,
    "eval_episodes": 0,
    "snapshot_gap": 1,
    "compile": False,
}


@pytest.fixture(autouse=True)
def _no_process_is_left():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before


def train(out, backend="torch", name="me-ppo", steps=60, callbacks=(), **config):
    options = {"backend": backend, "steps": steps, "seed": 1, "callbacks": callbacks}
    return garage_lite.train(
        name, LinearSystem, out=out, config=CONFIG | config, console=False, **options
    )


def column(folder, name):
    rows = csv.DictReader((folder / "progress.csv").read_text().splitlines())
    return [float(row[name]) for row in rows]


def test_every_transition_is_used_and_the_run_resumes(tmp_path, backend_name):
    name = {"torch": "me-ppo", "tf": "me-trpo"}[backend_name]
    runner = train(tmp_path, backend_name, name)
    weights, n_steps = runner.policy.get_param_values(), column(tmp_path, "GradientSteps")[-1]
    assert column(tmp_path, "Model/Transitions")[-1] == 60
    assert n_steps > 0
    assert np.array_equal(garage_lite.load_policy(tmp_path).get_param_values(), weights)

    resumed = garage_lite.resume(tmp_path, steps=90, console=False)
    assert column(tmp_path, "TotalEnvSteps") == [30, 60, 90]
    assert column(tmp_path, "Model/Transitions")[-1] == len(resumed.algo.dynamics.data) == 90
    assert column(tmp_path, "GradientSteps")[-1] > n_steps
    assert not np.array_equal(resumed.policy.get_param_values(), weights)


@pytest.mark.torch
@pytest.mark.parametrize("role", ["Model", "Policy"])
def test_a_dead_process_is_named_and_the_snapshot_stands(tmp_path, role):
    def kill(runner):
        for child in psutil.Process().children() if runner.epoch == 2 else ():
            if any(word.endswith(f":{role}Server") for word in child.cmdline()):
                child.kill()

    with pytest.raises(WorkerError, match=rf"The {role.lower()}'s process died \(signal 9"):
        train(tmp_path, steps=120, callbacks=[kill])
    runner = garage_lite.experiment.LocalRunner(console=False)
    runner.restore(tmp_path)
    assert len(runner.algo.dynamics.data) == runner.total_env_steps >= 60


@pytest.mark.torch
def test_collection_goes_on_while_the_policy_process_is_stuck(tmp_path):
    collector, gate = os.getpid(), tmp_path / "collected"

    def reward_fn(b, observations, actions, next_observations):
        import time

        if os.getpid() != collector and len(observations) != 3:  # 3 rows are the first check.
            while not gate.exists():
                time.sleep(0.01)
            raise ZeroDivisionError("from the reward")
        return actions[:, 0]

    def open_gate(runner):
        if runner.epoch == 3:
            gate.touch()

    with pytest.raises(WorkerError, match=r"(?s)policy's process failed.*from the reward"):
        train(tmp_path / "run", steps=120, callbacks=[open_gate], reward_fn=reward_fn)
    assert column(tmp_path / "run", "TotalEnvSteps") == [30, 60, 90]


@pytest.mark.torch
def test_other_algorithms_are_refused():
    with pytest.raises(ConfigError, match="MEPPO or an METRPO, not a PPO"):
        ParallelTrainer(make_algorithm("ppo", GymEnv(LinearSystem()).spec))


@pytest.mark.torch
def test_an_assigned_setting_reaches_the_policys_process(tmp_path):
    weights = []

    def stop_learning(runner):
        runner.algo.lr = 0.0
        weights.append(runner.policy.get_param_values())

    runner = train(tmp_path, callbacks=[stop_learning])
    assert runner.algo.algorithm.lr == 0
    assert column(tmp_path, "GradientSteps")[-1] > column(tmp_path, "GradientSteps")[0]
    assert np.array_equal(*weights)
