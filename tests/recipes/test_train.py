import copy
import csv
import json

import gymnasium
import numpy as np
import pytest

import garage_lite
from garage_lite.core import ConfigError
from garage_lite.envs.wrappers import make_atari
from garage_lite.recipes import ALGORITHMS, prepare
from garage_lite.recipes.registry import algorithm_name
from garage_lite.recipes.scoring import score_run
from garage_lite.spaces import Box, Dict, Discrete
from garage_lite.testing import NoiseEnv, NoiseTeam
from tests.algos.multi_task.helpers import is_multi_task, trains_teams

QUICK = {"eval_episodes": 0, "compile": False}


@pytest.fixture
def train(tmp_path, backend_name):
    def run(algo, env, steps, out="run", **config):
        options = {"backend": backend_name, "seed": 1, "out": tmp_path / out, "console": False}
        return garage_lite.train(algo, env, steps=steps, config=QUICK | config, **options)

    return run


def test_ppo_learns_cartpole(train):
    runner = train("ppo", "CartPole-v1", 15_000, compile=None)
    assert score_run(runner.folder, 10).mean() > 100  # A random player scores 22.


def test_dqn_learns_cartpole(train):
    runner = train("dqn", "CartPole-v1", 10_000, hidden_sizes=(64, 64), compile=None)
    assert score_run(runner.folder, 10).mean() > 80


def test_the_run_folder(train):
    folder = train("ppo", "CartPole-v1", 500, lr=1e-3, eval_episodes=1).folder
    rows = list(csv.DictReader((folder / "progress.csv").read_text().splitlines()))
    assert [(r["TotalEnvSteps"], r["GradientSteps"]) for r in rows] == [
        ("256", "20"),
        ("512", "40"),
    ]
    assert {"TotalTime", "AverageReturn", "Evaluation/AverageReturn"} <= rows[-1].keys()
    config = json.loads((folder / "config.json").read_text())
    assert (config["lr"], config["gae_lambda"], config["value_weight"]) == (1e-3, 0.8, 0.5)
    assert config["versions"]["numpy"] == np.__version__
    assert "AverageReturn" in (folder / "debug.log").read_text()
    assert len([*folder.glob("events.out.tfevents.*"), *folder.glob("policy.safetensors")]) == 2


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_runs_own_config_repeats_it(train, tmp_path, algo):
    first = train(algo, "CartPole-v1", 1300, hidden_sizes=(8,), discount=0.9)
    config = json.loads((first.folder / "config.json").read_text())
    again = garage_lite.train(algo, "CartPole-v1", config=config, out=tmp_path / "again")
    np.testing.assert_array_equal(again.policy.get_param_values(), first.policy.get_param_values())


def test_a_function_that_makes_an_env_with_images_and_vectors(train):
    space = Dict(camera=Box(0, 255, (40, 36, 3), np.uint8), speed=Box(0.0, 1.0, (2,)))
    runner = train("ppo", lambda: NoiseEnv(space, Box(10, 20, (1,))), 32, batch_size=32)
    assert type(runner.policy).__name__ == "GaussianCNNPolicy"
    action, _ = garage_lite.load_policy(runner.folder, "np").get_action(space.sample())
    assert 10 <= action <= 20
    assert len(score_run(runner.folder, 2, allow_pickle=True)) == 2
    with pytest.raises(garage_lite.core.StorageError, match="allow-pickle"):
        score_run(runner.folder, 2)


def test_a_function_that_makes_a_vector_env(train):
    runner = train("ppo", lambda: gymnasium.make_vec("CartPole-v1", 3), 60, batch_size=30)
    assert (runner.total_env_steps, runner.sampler.n_envs) == (60, 3)


@pytest.mark.parametrize(
    ("algo", "config"),
    [
        ("ppo", {"n_envs": 2, "minibatch_size": 16, "update_epochs": 1}),
        ("dqn", {"min_buffer_size": 24, "buffer_size": 100, "minibatch_size": 4}),
    ],
)
def test_real_atari(train, algo, config):
    pytest.importorskip("ale_py")
    runner = train(algo, "ALE/Breakout-v5", 32, batch_size=32, hidden_sizes=(16,), **config)
    assert runner.algo.optimizer.steps > 0
    assert "make_atari" in json.loads((runner.folder / "config.json").read_text())["env_wrapper"]
    env = make_atari("ALE/Breakout-v5")
    observation, _ = env.reset(seed=0)
    action, info = garage_lite.load_policy(runner.folder, "np").get_action(observation)
    assert action in env.action_space
    np.testing.assert_allclose(info["prob"], runner.policy.get_action(observation)[1]["prob"], 1e-4)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"gae_lamda": 0.9}, "Did you mean 'gae_lambda'"),
        ({"lr": "fast"}, "lr must be a number"),
        ({"discount": 1.5}, "discount must be a number from 0 to 1"),
        ({"n_envs": 0}, "n_envs must be a whole number"),
        ({"hidden_nonlinearity": "rellu"}, "Did you mean 'relu'"),
        ({"sampler": "locale"}, "Did you mean 'local'"),
        ({"baseline": "liner"}, "Did you mean 'linear'"),
        ({"device": "abacus"}, "cannot use device"),
        ({"is_image": True}, "is_image"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_written(train, tmp_path, config, message):
    with pytest.raises(ConfigError, match=message):
        train("ppo", "CartPole-v1", 256, **config)
    assert not (tmp_path / "run").exists()


def preset_tables():
    for name in ALGORITHMS:
        yield from ((name, *table) for table in ALGORITHMS[name].preset.items())


@pytest.mark.torch
@pytest.mark.parametrize(("algo", "table", "settings"), list(preset_tables()))
def test_presets_hold_only_settings_that_take_effect(tmp_path, algo, table, settings):
    """A preset's unknown setting is passed over in silence, so give each one as a user's."""
    takes_discrete = Discrete in ALGORITHMS[algo].action_spaces
    is_discrete = takes_discrete and (
        table in ("CartPole", "BitFlipping")
        or settings.keys().isdisjoint({"init_std", "n_action_samples"})
    )
    actions = Discrete(2) if is_discrete else Box(-1, 1, (1,))
    is_pixels = table in ("image", "atari")
    env = NoiseEnv(Box(0, 255, (36, 36, 3), np.uint8) if is_pixels else Box(-1, 1, (3,)), actions)
    env = [env, copy.deepcopy(env)] if is_multi_task(algo) else env
    env = NoiseTeam(env) if trains_teams(algo) else env
    runner, *_ = prepare(algo, env, backend="torch", out=tmp_path, config=settings)
    assert settings.keys() <= runner.context.config.keys()


@pytest.mark.gpu
@pytest.mark.parametrize(("algo", "env"), [("ppo", "CartPole-v1"), ("sac", "Pendulum-v1")])
def test_a_run_on_a_gpu_goes_on_on_a_cpu(train, algo, env):
    runner = train(algo, env, 2000, device="cuda")
    assert runner.policy.device.startswith("cuda")
    resumed = garage_lite.resume(runner.folder, steps=3000, device="cpu", console=False)
    assert (resumed.policy.device, resumed.total_env_steps >= 3000) == ("cpu", True)


@pytest.mark.parametrize("name", ["PPO", "QR-DQN", "cma_es"])
def test_names_are_matched_loosely(name):
    assert algorithm_name(name) == name.lower().replace("-", "").replace("_", "")


@pytest.mark.torch
def test_workers_get_an_env_each(tmp_path):
    config = {"sampler": "multiprocessing", "n_workers": 2, **QUICK}
    runner = garage_lite.train("sac", "Pendulum-v1", steps=1, out=tmp_path, config=config)
    assert list(runner.sampler.envs_per_worker) == [1, 1]


def test_a_mask_that_the_policy_would_miss_is_refused():
    with pytest.raises(ConfigError, match="ObserveActionMask"):
        garage_lite.train("ppo", lambda: gymnasium.make_vec("Taxi", 2))
