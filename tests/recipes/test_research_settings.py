"""The settings that research needs, by name, in config files and in agents."""

import copy

import numpy as np
import pytest
from typer.testing import CliRunner

import garage_lite
from garage_lite.agents import (
    AgentFactory,
    AgentState,
    AlgorithmAgent,
    PPOAgent,
    SACAgent,
    TD3Agent,
)
from garage_lite.algos import SAC
from garage_lite.cli.app import app
from garage_lite.core import configurable
from garage_lite.envs import GymEnv
from garage_lite.recipes import make_algorithm
from tests.agents.helpers import play, tiny
from tests.recipes.helpers import REPLAY, are_equal, config_of, encoder

PENDULUM = GymEnv("Pendulum-v1").spec
COSINE = {"start": 1e-2, "end": 1e-3, "fraction": 1.0, "shape": "cosine"}
COMMON = {"optimizer": "adamw", "weight_decay": 0.1, "reward_scale": 0.5, "hidden_sizes": [4]}
RATES = {"policy_lr": COSINE, "value_lr": 0.02}


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("ppo", "CartPole-v1", COMMON | RATES | {"target_kl": 0.01, "update_epochs": 2}),
        ("dqn", "CartPole-v1", COMMON | REPLAY | {"optimizer": "rmsprop", "lr": COSINE}),
        ("sac", "Pendulum-v1", COMMON | RATES | REPLAY | {"n_critics": 3}),
        ("td3", "Pendulum-v1", COMMON | REPLAY | {"optimizer": "sgd", "n_critics": 1}),
    ],
)
def test_the_config_holds_them_and_repeats_the_run(short_run, tmp_path, algo, env, settings):
    runner = short_run(algo, env, **settings)
    assert {name: config_of(runner)[name] for name in settings} == settings
    file, out = runner.folder / "config.json", tmp_path / "again"
    result = CliRunner().invoke(app, ["train", "--config", str(file), "--out", str(out)])
    assert result.exception is None
    assert are_equal(garage_lite.load_policy(out), runner.policy)


@configurable
class Single(SAC):
    n_critics: int = 1


@pytest.mark.parametrize(
    ("algo", "config", "count"),
    [
        ("sac", {"n_critics": 1}, 1),
        ("mbpo", {"n_critics": 1}, 1),
        ("ddpg", {"n_critics": 2}, 2),
        ("td3", {"n_critics": 3, "network": encoder}, 3),
        (Single, {}, 1),
    ],
)
def test_the_number_of_critics(backend_name, algo, config, count):
    critics = make_algorithm(algo, PENDULUM, backend=backend_name, config=config).critics
    assert len({critic.get_param_values().tobytes() for critic in critics}) == len(critics) == count


@pytest.mark.parametrize(
    ("cls", "settings"),
    [(PPOAgent, {"target_kl": 0.01}), (SACAgent, {"n_critics": 3}), (TD3Agent, {"n_critics": 1})],
)
def test_an_agent_keeps_them_in_its_file(backend_name, tmp_path, cls, settings):
    agent = tiny(cls, backend_name, **COMMON | RATES | settings)
    play(agent, 20)
    agent.algo.weight_decay = 0.2
    assert (agent.hparams["optimizer"], agent.hparams["weight_decay"]) == ("adamw", 0.2)
    agent.get_state().save(tmp_path / "agent")
    twin = AgentFactory.from_state(AgentState.load(tmp_path / "agent"))
    np.testing.assert_array_equal(play(twin, 20), play(agent, 20))
    assert twin == agent


@pytest.mark.torch
def test_an_agent_with_the_frameworks_own_optimizer():
    import torch

    def make(parameters, lr):
        return torch.optim.Adamax(parameters, lr=lr)

    agent = tiny(PPOAgent, "torch", optimizer=make)
    play(agent, 20)
    assert agent.hparams["optimizer"] is make
    np.testing.assert_array_equal(play(copy.deepcopy(agent), 20), play(agent, 20))


def test_init_from_in_a_constructor_or_by_name_is_applied_once(short_run, backend_name, recwarn):
    def make(env_spec, backend, init_from=None):
        parts = make_algorithm("ppo", env_spec, backend=backend, config={"normalize_obs": False})
        return type(parts)(env_spec, parts.policy, parts.baseline, lr=0.0, init_from=init_from)

    file = short_run("ppo", update_epochs=1).folder / "policy.safetensors"
    policy = garage_lite.load_policy(file)
    short_run("ppo", out="named", init_from=file, update_epochs=1)
    assert sum("init_from" in str(each.message) for each in recwarn) == 1
    agent = AlgorithmAgent(policy.env_spec, algo=make, backend=backend_name, init_from=file)
    np.testing.assert_array_equal(agent.policy.get_param_values(), policy.get_param_values())
