import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import garage_lite
from garage_lite.agents import AgentFactory, AgentState, SACAgent
from garage_lite.cli.app import app
from garage_lite.core import ConfigError, EnvSpec, StorageError
from garage_lite.envs import GymEnv
from garage_lite.recipes import make_algorithm
from garage_lite.recipes.scoring import score_run
from garage_lite.spaces import Discrete, Image
from tests.recipes.helpers import REPLAY, are_equal, config_of, encoder, joint

ENCODER, JOINT = "tests.recipes.helpers:encoder", "tests.recipes.helpers:joint"
PENDULUM = GymEnv("Pendulum-v1").spec


@pytest.mark.parametrize(
    ("network", "stored", "width"),
    [
        (ENCODER, ENCODER, 5),
        (encoder, ENCODER, 5),
        ({encoder: {"width": 3}}, {ENCODER: {"width": 3}}, 3),
    ],
)
def test_each_network_gets_its_own_and_the_config_repeats_the_run(
    short_run, tmp_path, network, stored, width
):
    runner = short_run("ppo", network=network, update_epochs=1)
    policy, baseline = runner.policy, runner.algo.baseline
    assert policy.network is not baseline.network
    assert (policy.n_features, baseline.n_features) == (width, width)
    assert config_of(runner)["network"] == stored
    command = [
        "train",
        "--config",
        str(runner.folder / "config.json"),
        "--out",
        str(tmp_path / "b"),
    ]
    assert CliRunner().invoke(app, command).exception is None
    assert are_equal(garage_lite.load_policy(tmp_path / "b", allow_pickle=True), policy)


@pytest.mark.parametrize(("value_network", "n_features"), [(None, 64), (JOINT, 6)])
def test_a_critic_takes_an_encoder_or_a_network_of_both_inputs(
    short_run, value_network, n_features
):
    settings = {"network": ENCODER, "value_network": value_network, "lr": 1e-3, **REPLAY}
    whole = short_run("sac", "Pendulum-v1", "whole", steps=96, **settings)
    critics = whole.algo.critics
    assert [critic.n_features for critic in critics] == [n_features] * 2
    assert not are_equal(*critics)
    values = critics[0].get_qval(np.ones((2, 3)), [[-1.0], [1.0]])
    assert values[0] != values[1]
    folder = short_run("sac", "Pendulum-v1", "part", **settings).folder
    resumed = garage_lite.resume(folder, steps=96, console=False)
    assert are_equal(resumed.algo.critics[1], whole.algo.critics[1])


def test_chosen_hidden_sizes_follow_the_network(backend_name):
    config = {"network": ENCODER, "hidden_sizes": [7]}
    algo = make_algorithm("td3", PENDULUM, backend=backend_name, config=config)
    assert (algo.policy.n_features, algo.critics[0].n_features) == (7, 7)
    config = {"value_network": ENCODER, "hidden_sizes": [7]}
    algo = make_algorithm("ppo", PENDULUM, backend=backend_name, config=config)
    assert (algo.policy.network, algo.policy.n_features, algo.baseline.n_features) == (None, 7, 5)


@pytest.mark.torch
@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_it_replaces_the_convolutions(algo):
    spec = EnvSpec(Image((36, 36, 1)), Discrete(2))
    built = make_algorithm(algo, spec, config={"network": "torch.nn:Flatten"})
    assert (built.qf if algo == "dqn" else built.policy).n_features == 36 * 36


def test_an_agents_seed_fixes_it_and_its_file_needs_trust(backend_name, tmp_path):
    options = {"backend": backend_name, "network": ENCODER, "buffer_size": 1000}
    agent, same, other = (SACAgent(3, 1, seed=seed, **options) for seed in (1, 1, 2))
    assert (agent == same, are_equal(agent.policy, other.policy)) == (True, False)
    other.get_state().save(tmp_path / "agent")
    with pytest.raises(StorageError, match="names code"):
        AgentState.load(tmp_path / "agent")
    assert AgentFactory.from_state(AgentState.load(tmp_path / "agent", allow_pickle=True)) == other


def test_opening_a_run_does_not_import_its_network(short_run, tmp_path, monkeypatch):
    code = (
        "from tests.recipes import helpers\ndef make(backend): return helpers.encoder(4, backend)"
    )
    (tmp_path / "strangers.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    folder = short_run("ppo", network="strangers:make", update_epochs=1).folder
    del sys.modules["strangers"]
    with pytest.raises(StorageError, match="allow_pickle"):
        score_run(folder)
    with pytest.raises(ConfigError, match="give network yourself"):
        short_run("ppo", out="tuned", init_from=folder)
    assert "strangers" not in sys.modules


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algo", "config", "message"),
    [
        ("ppo", {"network": "Residual"}, "must be 'module:Class'"),
        ("ppo", {"network": {ENCODER: 3}}, "must be 'module:Class'"),
        ("ppo", {"network": "no_such_module:Net"}, "can be imported"),
        ("ppo", {"network": "torch.nn:Linear"}, "cannot be built.*in_features"),
        ("ppo", {"network": {ENCODER: {"depth": 1}}}, "cannot be built.*depth"),
        ("ppo", {"network": "collections:OrderedDict"}, "no network of the back end torch"),
        ("ppo", {"value_network": ENCODER, "share_trunk": True}, "share_trunk=false"),
        ("cem", {"value_network": ENCODER}, "Unknown setting"),
        ("sac", {"network": joint}, "network failed"),
        ("sac", {"network": ENCODER, "value_hidden_sizes": []}, "linear in the action"),
    ],
)
def test_a_network_that_cannot_serve_is_refused(algo, config, message):
    with pytest.raises(ConfigError, match=message):
        make_algorithm(algo, PENDULUM, backend="torch", config=config)


def test_one_instance_for_all_is_refused(backend_name):
    config = {"network": encoder(3, backend_name)}
    with pytest.raises(ConfigError, match="built already"):
        make_algorithm("ppo", PENDULUM, backend=backend_name, config=config)
