"""Which runs `plot` takes for seeds of one thing."""

import argparse
import functools
import json
import shutil

import gymnasium
import numpy as np
import pytest

import garage_lite
from garage_lite import plot
from garage_lite.core import set_seed
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, wrap_experiment
from garage_lite.recipes.config_files import read_config
from tests.bench.helpers import ALGO, ENV, Target, make
from tests.experiment.helpers import Drifter

pytest.importorskip("matplotlib")

OPTIONS = argparse.Namespace(scale=1, seed=0, out="")
SHORT = {"batch_size": 2, "eval_episodes": 0, "snapshot_mode": "none"}


class Scaled(Target):
    def __init__(self, scale=1, seed=None):
        self.scale, self.n_steps = scale, 0
        self.drawn = np.random.default_rng(seed).random()

    def step(self, action):
        self.n_steps += 1
        observation, reward, *rest = super().step(action)
        return observation, self.scale * reward, *rest


class Other(Target):
    pass


def from_options():
    return Scaled(OPTIONS.scale)


def through_options(scale, seed):
    vars(OPTIONS).update(scale=scale, seed=seed, out=f"run-{seed}")
    return from_options


def assigned(scale, seed):
    env = Scaled()
    env.scale = scale
    return env


def wrapped(scale, seed):
    return gymnasium.wrappers.TransformReward(Target(), lambda reward: scale * reward)


def train(out, env, seed, **config):
    options = {"backend": "np", "steps": 4, "console": False, "config": SHORT | config}
    return garage_lite.train(ALGO, env, seed=seed, out=out, **options)


def legends(runs):
    return [text.get_text() for panel in plot(runs).axes for text in panel.get_legend().get_texts()]


@pytest.mark.parametrize(
    "make_env",
    [
        lambda scale, seed: lambda: Scaled(scale, seed),
        lambda scale, seed: functools.partial(Scaled, scale, seed=seed),
        Scaled,
        through_options,
        assigned,
        wrapped,
    ],
    ids=["lambda", "partial", "object", "global", "attribute", "wrapper"],
)
def test_envs_with_one_name_are_told_apart(tmp_path, make_env):
    for seed, scale in enumerate([1, 1, 2, 2]):
        train(tmp_path / f"x{scale}/{seed}", make_env(scale, seed), seed)
    assert legends(tmp_path) == [f"{ALGO} in x1/0, ... (2 runs)", f"{ALGO} in x2/2, ... (2 runs)"]


@pytest.mark.torch
@pytest.mark.parametrize("setting", ["lr", "network"])
def test_functions_as_settings_are_told_apart(tmp_path, setting):
    from torch import nn

    def function(n):
        return {
            "lr": lambda progress: n * 1e-4,
            "network": lambda n_inputs: nn.Sequential(nn.Linear(n_inputs, 4), nn.LeakyReLU(n / 9)),
        }[setting]

    for seed, n in enumerate([1, 1, 2]):
        config = {**SHORT, "batch_size": 8, "n_envs": 1, "compile": False, setting: function(n)}
        options = {"backend": "torch", "steps": 8, "console": False, "config": config}
        garage_lite.train("ppo", ENV, seed=seed, out=tmp_path / str(seed), **options)
    assert legends(tmp_path) == ["ppo in 0, ... (2 runs)", "ppo in 2"]


def test_an_experiment_is_more_than_its_arguments(tmp_path):
    @wrap_experiment(snapshot_mode="none")
    def trial(ctxt, random_seed, seed_steps=0):
        set_seed(random_seed)
        runner = LocalRunner(ctxt, console=False)
        runner.setup(make(GymEnv(env_class()).spec, "np", goal), env_class)
        runner.train(2, 2)

    edits = [(Target, 0.5), (Target, 0.5), (Target, 0.75), (Other, 0.5)]
    for seed, (env_class, goal) in enumerate(edits):  # noqa: B007
        trial({"log_dir": tmp_path / str(seed)}, seed)
    assert legends([tmp_path / name for name in "012"]) == [
        "trial goal=0.5 (2 runs)",
        "trial goal=0.75",
    ]
    assert len(legends([tmp_path / "0", tmp_path / "3"])) == 2
    trial({"log_dir": tmp_path / "4"}, 4, seed_steps=9)
    assert legends([tmp_path / "3", tmp_path / "4"]) == ["trial seed_steps=0", "trial seed_steps=9"]


def test_one_seed_never_counts_twice(tmp_path):
    for seed in (1, 2):
        train(tmp_path / f"before/{seed}", ENV, seed)
    assert "fingerprints" not in json.loads((tmp_path / "before/1/config.json").read_text())
    shutil.copytree(tmp_path / "before", tmp_path / "after")
    assert legends(tmp_path) == [
        f"{ALGO} in after/1, ... (2 runs)",
        f"{ALGO} in before/1, ... (2 runs)",
    ]
    shutil.copytree(tmp_path / "after/1", tmp_path / "after/copy")
    assert legends(tmp_path / "after") == [f"{ALGO} in {name}" for name in ("1", "2", "copy")]


def test_a_resumed_run_stays_with_its_seeds_and_its_config_can_be_used(tmp_path):
    for seed in (1, 2):
        train(tmp_path / str(seed), lambda: Scaled(2), seed, snapshot_mode="last")
    garage_lite.resume(tmp_path / "1", steps=8, console=False)
    config = read_config(tmp_path / "1/config.json")
    shutil.rmtree(tmp_path / "2")
    options = {"seed": 2, "out": tmp_path / "2", "console": False, "config": config}
    garage_lite.train(ALGO, lambda: Scaled(2), **options)
    assert legends(tmp_path) == [f"{ALGO} (2 runs)"]


def test_logs_with_one_name_get_their_folders(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "log.csv").write_text("TotalEnvSteps,AverageReturn\n1,2\n")
    assert legends([tmp_path / "a/log.csv", tmp_path / "b/log.csv"]) == ["a/log", "b/log"]


def test_a_bundle_of_options_pools_its_seeds_and_labels_the_rest(tmp_path):
    @wrap_experiment(prefix=tmp_path, snapshot_mode="none")
    def drift(ctxt, options):
        set_seed(options.seed)
        runner, env = LocalRunner(ctxt, console=False), GymEnv("CartPole-v1")
        runner.setup(Drifter(env.spec), env)
        runner.train(2, 100)

    for rate, seed in ((1, 1), (1, 2), (2, 1)):
        drift(argparse.Namespace(rate=rate, seed=seed))
    labels = [line.get_label() for line in plot(tmp_path).axes[0].lines]
    assert [label.split()[1] for label in labels] == ["options.rate=1", "options.rate=2"]
