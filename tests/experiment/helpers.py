"""Small algorithms that need no framework, and ways to compare runs."""

import csv
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

import garage_lite
from garage_lite.envs import GymEnv
from garage_lite.experiment import ExperimentContext, LocalRunner, load_policy, set_seed, tabular
from garage_lite.experiment.files import container
from garage_lite.np.policies import CategoricalMLPPolicy

ROOT = Path(__file__).parents[2]
N_EPOCHS, BATCH_SIZE = 6, 30
SMALL = {"hidden_sizes": (8,), "batch_size": 64, "minibatch_size": 16, "n_envs": 2}
CONFIGS = {
    "ppo": {**SMALL, "update_epochs": 1, "normalize_obs": True, "normalize_rewards": True},
    "dqn": {
        **SMALL,
        "buffer_size": 200,
        "min_buffer_size": 32,
        "train_every": 16,
        "gradient_steps": 2,
        "target_update_every": 48,
    },
}


class Drifter:
    """Moves the weights by the steps that it sees and by every kind of random number."""

    def __init__(self, spec):
        self.policy = CategoricalMLPPolicy(spec, hidden_sizes=(4,))
        self.rng = np.random.default_rng(3)
        self.momentum = np.zeros(len(self.policy.get_param_values()))

    def train(self, runner):
        for _ in runner.step_epochs():
            self.update(runner.obtain_steps())

    def update(self, steps):
        noise = self.rng.normal(size=len(self.momentum)) + np.random.normal() + random.random()
        self.momentum *= 0.5
        self.momentum += 0.1 * noise + steps.observations.mean()
        self.policy.set_param_values(self.policy.get_param_values() + self.momentum)
        tabular.record("Speed", np.linalg.norm(self.momentum))


class Crash(Exception):
    pass


def crash_at(epoch):
    """A callback that ends the run before that epoch's row and snapshot are written."""

    def callback(runner):
        if runner.epoch == epoch:
            raise Crash

    return callback


def set_up(folder, make=Drifter, *, seed=1, mode="last", gap=None, env="CartPole-v1", **options):
    of_context = {name: options.pop(name) for name in ("resume", "trackers") if name in options}
    context = ExperimentContext(folder, snapshot_mode=mode, snapshot_gap=gap, **of_context)
    runner = LocalRunner(context, console=False)
    set_seed(seed)
    env = GymEnv(env, max_episode_length=25)
    runner.setup(make(env.spec), env, n_envs=2, **options)
    return runner


def train(folder, make=Drifter, **options):
    runner = set_up(folder, make, **options)
    runner.train(N_EPOCHS, BATCH_SIZE)
    return runner


def train_and_crash(folder, make=Drifter, *, epoch=4, gap=2, **options):
    """By default this leaves snapshots of epochs 0 and 2, and three rows."""
    try:
        train(folder, make, gap=gap, callbacks=[crash_at(epoch)], **options)
    except Crash:
        return
    raise RuntimeError("The run ended before it could crash.")


def train_built_in(algo, backend, folder, *, n_epochs=N_EPOCHS, callbacks=(), **config):
    return garage_lite.train(
        algo,
        "CartPole-v1",
        backend=backend,
        steps=64 * n_epochs,
        seed=1,
        out=folder,
        config={**CONFIGS[algo], "snapshot_gap": 2, "eval_episodes": 0, "compile": False, **config},
        callbacks=callbacks,
        console=False,
    )


def resume(folder, **options):
    return garage_lite.resume(folder, console=False, **options)


def rows(folder):
    """The rows of progress.csv, without their times."""
    with (Path(folder) / "progress.csv").open(newline="") as file:
        return [{k: v for k, v in row.items() if k != "TotalTime"} for row in csv.DictReader(file)]


def read_config(folder):
    return json.loads((Path(folder) / "config.json").read_text())


def snapshot_file(folder, epoch):
    return folder / "snapshots" / f"epoch_{epoch:06d}.safetensors"


def snapshot_epochs(folder):
    return sorted(int(file.stem[6:]) for file in folder.glob("snapshots/epoch_*.safetensors"))


def stored_weights(folder, **options):
    return load_policy(folder, allow_pickle=True, **options).get_param_values()


def assert_same_run(folder, expected):
    np.testing.assert_equal(rows(folder), rows(expected))
    np.testing.assert_array_equal(stored_weights(folder), stored_weights(expected))


def rewrite(file, *, version=None, replace=None):
    """Make a whole file as another version or machine would have written it."""
    with safetensors.safe_open(file, "numpy") as opened:
        metadata = opened.metadata()
    arrays = safetensors.numpy.load_file(file)
    if version is not None:
        metadata["format_version"] = str(version)
    if replace is not None:
        old, new = (json.dumps(text) for text in replace)
        assert old in metadata["contents"]
        metadata["contents"] = metadata["contents"].replace(old, new)
        metadata["checksum"] = container._checksum(metadata["contents"], arrays)
    safetensors.numpy.save_file(arrays, file, metadata)


def start_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def run_python(code, *arguments):
    process = start_python(code, *arguments)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output
