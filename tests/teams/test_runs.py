"""Teams by name: training, the log, and what users do with a run."""

import csv
import json

import numpy as np
import pytest

pytest.importorskip("mpe2")

from mpe2 import simple_speaker_listener_v4
from PIL import Image

import garage_lite
from garage_lite.bench import run_suite
from garage_lite.core import ConfigError
from garage_lite.experiment import load_policy
from garage_lite.recipes.scoring import evaluate_run
from garage_lite.tools import export, play
from tests.teams.helpers import Shifts

TALK = "mpe2.simple_speaker_listener_v4:parallel_env"
SMALL = {"n_envs": 2, "batch_size": 40, "hidden_sizes": [8], "update_epochs": 2}
SMALL |= {"eval_episodes": 1, "check_resume": False}


def train(algo, env, out, steps=80, **config):
    options = {"seed": 1, "console": False, "backend": "torch"}
    return garage_lite.train(algo, env, steps=steps, out=out, config=SMALL | config, **options)


def rows_of(run):
    with (run / "progress.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team") / "run"
    train("mappo", TALK, folder, steps=160, snapshot_mode="all", env_kwargs={"max_cycles": 7})
    return folder


@pytest.mark.torch
@pytest.mark.parametrize("sampler", [{}, {"sampler": "multiprocessing", "n_workers": 2}])
def test_the_log_has_the_teams_return_and_each_agents(tmp_path, sampler):
    train("ippo", Shifts, tmp_path, **sampler)
    row = rows_of(tmp_path)[-1]
    for prefix in ("", "Evaluation/"):
        assert float(row[f"{prefix}AverageReturn"]) == pytest.approx(422 / 3)
        for agent, earned in {"early": 2, "late": 20, "whole": 400}.items():
            assert float(row[f"{prefix}Agent/{agent}/AverageReturn"]) == earned


@pytest.mark.torch
def test_the_loaded_policy_earns_in_pettingzoos_own_loop_what_eval_reports(run):
    policy, env = load_policy(run, "np"), simple_speaker_listener_v4.parallel_env(max_cycles=7)
    observations, _ = env.reset(seed=3)
    total = 0
    while env.agents:
        observations, rewards, *_ = env.step(policy.get_action(observations, deterministic=True)[0])
        total += rewards["listener_0"]
    assert play(run, film := run / "team.gif", seed=3) == pytest.approx([total])
    assert Image.open(film).size == (700, 700)
    scores = evaluate_run(run, 3)
    assert scores.by_agent == pytest.approx(
        dict.fromkeys(env.possible_agents, scores.returns.mean())
    )


@pytest.mark.torch
def test_a_run_resumes_exactly_in_the_middle_of_episodes(run, tmp_path):
    runner = garage_lite.experiment.LocalRunner(tmp_path, console=False)
    runner.restore(run, 2)
    runner.resume()
    weights = load_policy(run).get_param_values()
    np.testing.assert_array_equal(runner.policy.get_param_values(), weights)
    assert rows_of(tmp_path)[-1]["AverageReturn"] == rows_of(run)[-1]["AverageReturn"]


@pytest.mark.torch
def test_its_config_repeats_a_run_and_init_from_goes_on_from_it(run, tmp_path):
    config, weights = (
        json.loads((run / "config.json").read_text()),
        load_policy(run).get_param_values(),
    )
    again = garage_lite.train("mappo", TALK, config=config, out=tmp_path / "a", console=False)
    np.testing.assert_array_equal(again.policy.get_param_values(), weights)
    further = garage_lite.train(
        "mappo",
        TALK,
        steps=40,
        out=tmp_path / "b",
        console=False,
        config={"init_from": run, "lr": 0.0, "batch_size": 40, "n_envs": 2},
    )
    np.testing.assert_array_equal(further.policy.get_param_values(), weights)


def one_layer(n_inputs):
    import torch

    return torch.nn.Linear(n_inputs, 5)


@pytest.mark.torch
@pytest.mark.parametrize("algo", ["ippo", "mappo", "maddpg"])
def test_a_users_network_gets_the_observation_that_the_env_gives(algo, tmp_path):
    config = {"network": one_layer, "n_envs": 1, "batch_size": 8, "check_resume": False}
    options = {"steps": 8, "console": False, "config": config}
    first = garage_lite.train(algo, Shifts, out=tmp_path / "a", **options).algo
    assert first.policy.members["late"].network.in_features == 1
    options["config"] = json.loads((tmp_path / "a/config.json").read_text())
    again = garage_lite.train(algo, Shifts, out=tmp_path / "b", **options).algo
    for ours, theirs in zip(first.trained_networks(), again.trained_networks(), strict=True):
        np.testing.assert_array_equal(ours.get_param_values(), theirs.get_param_values())


@pytest.mark.torch
def test_an_exported_team_takes_the_same_actions(run):
    onnxruntime = pytest.importorskip("onnxruntime")
    export(run, file := run / "team.onnx")
    policy, session = load_policy(run, "np"), onnxruntime.InferenceSession(file)
    seen = policy.observation_space.batch([policy.observation_space.sample() for _ in range(20)])
    inputs = {f"observation.{key}": values for key, values in seen.items()}
    (listener,) = session.run(["action.listener_0"], inputs)
    expected = policy.get_actions(seen, deterministic=True)[0]["listener_0"]
    np.testing.assert_array_equal(listener, expected)


@pytest.mark.torch
def test_a_suite_scores_a_team(tmp_path):
    suite = {"algorithms": ["ippo"], "envs": ["pettingzoo/mpe/simple_spread-v4"], "seeds": [1]}
    suite |= {"steps": 40, "episodes": 2, "settings": SMALL}
    (result,) = run_suite(suite, tmp_path, console=False)
    assert -100 < result.score < 0


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac", "cem"])
def test_an_algorithm_for_one_agent_names_those_for_teams(algo, tmp_path):
    with pytest.raises(ConfigError, match=r"listener_0, speaker_0\. Use ippo, mappo or maddpg"):
        garage_lite.train(algo, TALK, out=tmp_path)


def test_an_algorithm_for_teams_refuses_one_agent(tmp_path):
    with pytest.raises(ConfigError, match="PettingZoo parallel env"):
        garage_lite.train("mappo", "CartPole-v1", out=tmp_path)
