"""Windows refuses to replace or delete a mapped file. These tests hold Linux to the same rule."""

import gc
import os
import sys
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest

import garage_lite
from garage_lite.envs import GymEnv
from garage_lite.experiment import ExperimentContext, LocalRunner, stored_statistics
from tests.experiment.helpers import CONFIGS, Drifter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's maps")


def mapped_files(folder):
    return [m.path for m in psutil.Process().memory_maps() if m.path.startswith(str(folder))]


@pytest.fixture(autouse=True)
def changed(monkeypatch):
    """The files that were replaced, renamed or deleted. One that is mapped fails the test."""
    names = []

    def guarded(function):
        def change(*paths, **options):
            for path in map(Path, paths):
                if path.suffix == ".safetensors" and path.exists():
                    assert not mapped_files(path)
                    names.append(path.name)
            return function(*paths, **options)

        return change

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    gc.disable()  # A collection might happen to unmap it.
    yield names
    gc.enable()


class Keeper(Drifter):
    """Holds on to the very arrays that it is given."""

    def get_state(self):
        return {"momentum": self.momentum}

    def set_state(self, state):
        self.momentum = state["momentum"]


class KeepingEnv(gymnasium.Wrapper):
    visits = np.zeros(3)

    def get_state(self):
        return {"visits": self.visits}

    def set_state(self, state):
        self.visits = state["visits"]


def train_by_hand(folder, algorithm, env=lambda: KeepingEnv(gymnasium.make("CartPole-v1"))):
    runner = LocalRunner(ExperimentContext(folder, snapshot_gap=1), console=False)
    runner.setup(algorithm(GymEnv("CartPole-v1").spec), env, check_resume=False)
    runner.train(2, 20)


@pytest.mark.parametrize("algorithm", [Drifter, Keeper])
def test_a_users_parts_keep_no_snapshot_mapped(tmp_path, changed, algorithm):
    train_by_hand(tmp_path, algorithm)
    changed.clear()
    runner = LocalRunner(console=False)
    runner.restore(tmp_path)
    assert not mapped_files(tmp_path)
    runner.resume(4)
    assert changed.count("epoch_000002.safetensors") == 2  # It is replaced, and then deleted.


def test_a_damaged_snapshot_is_unmapped_before_it_is_set_aside(tmp_path, changed):
    train_by_hand(tmp_path, Drifter)
    newest = tmp_path / "snapshots" / "epoch_000002.safetensors"
    newest.write_bytes(newest.read_bytes()[:-8] + b"damaged!")
    with pytest.warns(UserWarning, match="Falling back"):
        garage_lite.resume(tmp_path, console=False)
    assert newest.with_suffix(".damaged").exists()
    assert newest.name in changed


def test_what_is_read_from_a_policy_file_does_not_keep_it_mapped(tmp_path):
    def normalized():
        return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))

    train_by_hand(tmp_path, Drifter, normalized)
    policy, statistics = garage_lite.load_policy(tmp_path), stored_statistics(tmp_path)
    assert statistics
    assert policy.get_param_values().any()
    assert not mapped_files(tmp_path)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_resumed_run_by_name(tmp_path, changed, backend_name, algo):
    config = CONFIGS[algo] | {"snapshot_gap": 1, "eval_episodes": 1, "compile": False}
    config |= {"prioritized": True} if algo == "dqn" else {}
    options = {"backend": backend_name, "config": config, "console": False}
    garage_lite.train(algo, "CartPole-v1", steps=64, seed=1, out=tmp_path, **options)
    changed.clear()
    garage_lite.resume(tmp_path, steps=192, console=False)
    assert changed.count("epoch_000001.safetensors") == 2


@pytest.mark.torch
def test_a_replay_buffer_is_restored_without_a_second_copy(tmp_path):
    def wide():
        space = gymnasium.spaces.Box(-9, 9, (4000,))
        env = gymnasium.make("CartPole-v1")
        return gymnasium.wrappers.TransformObservation(env, lambda x: np.tile(x, 1000), space)

    config = {"buffer_size": 1000, "min_buffer_size": 1000, "batch_size": 1000, "n_envs": 1}
    config |= {"hidden_sizes": [1], "eval_episodes": 0, "gradient_steps": 1, "compile": False}
    garage_lite.train("dqn", wide, steps=1000, seed=1, out=tmp_path, config=config, console=False)
    runner = LocalRunner(console=False)
    tracemalloc.start()
    try:
        runner.restore(tmp_path)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - kept < runner.algo.buffer.nbytes / 4
    assert not mapped_files(tmp_path)
