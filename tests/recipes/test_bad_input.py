"""What training by name says to envs, settings and runs that it cannot use."""

import pytest

import garage_lite
from garage_lite.algos import PPO
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, PointEnv, TaskDistribution
from garage_lite.experiment import adapt
from garage_lite.recipes import EnvMaker, make_algorithm, register_algorithm
from tests.experiment import helpers
from tests.sampler.helpers import Counter


def forgetful_wrapper(env):
    pass


def test_an_env_maker_takes_no_finished_env():
    with pytest.raises(ConfigError, match="takes an id or a function, not"):
        EnvMaker(Counter())


def test_a_wrapper_must_return_an_env():
    with pytest.raises(ConfigError, match="forgetful_wrapper must return an env, not None"):
        EnvMaker("CartPole-v1", env_wrappers=[forgetful_wrapper])()


@pytest.mark.parametrize(
    ("presets", "cause"),
    [
        ({"preset": ["lr"]}, "preset 'default' must be a dict"),
        ({"env_presets": ["atari"]}, "env_presets must be a dict"),
        ({"env_presets": {"atari": 0.1}}, "preset 'atari' must be a dict"),
    ],
)
def test_a_preset_must_be_a_dict(presets, cause):
    with pytest.raises(ConfigError, match=cause):
        register_algorithm("mine", PPO, **presets)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algo", "env", "config", "cause"),
    [
        ("ppo", "CartPole-v1", "settings.toml", "config must be a dict"),
        ("ppo", "CartPole-v1", {"sampler": {"class": "LocalSampler"}}, "built from parts"),
        ("ppo", "CartPole-v1", {"eval_env": "CartPole-v1"}, "pass it to LocalRunner.setup"),
        ("ppo", TaskDistribution(PointEnv()), {}, "Pass the env itself"),
        ("ppo", ["ALE/Pong-v5"], {"env_kwargs": {"mode": 1}}, "list functions instead"),
        ("ppo", "envpool/CartPole-v1", {"env_kwargs": {"num_envs": 2}}, "n_envs, not num_envs"),
    ],
)
def test_a_mistake_is_named_before_a_folder_is_made(tmp_path, algo, env, config, cause):
    with pytest.raises(ConfigError, match=cause):
        garage_lite.train(algo, env, backend="torch", out=tmp_path / "run", config=config)
    assert not (tmp_path / "run").exists()


@pytest.mark.torch
@pytest.mark.parametrize("config", [{"share_trunk": True}, {"baseline": "linear"}])
def test_a_team_takes_only_value_networks_of_its_own(tmp_path, config):
    pytest.importorskip("pettingzoo")
    from tests.teams.helpers import Signals

    with pytest.raises(ConfigError, match="leave out share_trunk and baseline"):
        garage_lite.train("mappo", Signals, backend="torch", out=tmp_path, config=config)


@pytest.mark.torch
def test_a_bad_setting_of_a_latent_network_is_told_with_its_prefix(tmp_path):
    envs, config = [PointEnv, PointEnv], {"encoder_hidden_sizes": "wide"}
    with pytest.raises(ConfigError, match=r"(?s)hidden_sizes.*starts with encoder_"):
        garage_lite.train("te-ppo", envs, backend="torch", out=tmp_path, config=config)


@pytest.mark.torch
def test_a_bad_setting_of_iqls_baseline_is_named():
    spec = GymEnv("Pendulum-v1").spec
    with pytest.raises(ConfigError, match="baseline"):
        make_algorithm("iql", spec, backend="torch", config={"baseline": "nonsense"})


@pytest.mark.torch
def test_a_subclass_that_cannot_be_called_is_told_how_it_is_called():
    class Fixed(PPO):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, lr=0.1, **kwargs)

    register_algorithm("fixed", Fixed, preset={"lr": 0.2})
    with pytest.raises(TypeError, match="fixed is called with env_spec, policy"):
        make_algorithm("fixed", GymEnv("CartPole-v1").spec, backend="torch")


@pytest.mark.torch
def test_an_algorithm_in_memory_adapts_without_options_for_loading():
    algo = make_algorithm("maml-vpg", GymEnv(PointEnv()).spec, backend="torch")
    with pytest.raises(ConfigError, match="Only a stored meta-policy takes best"):
        adapt(algo, PointEnv(), best=True)


def test_a_run_from_parts_has_no_env_settings_to_change(tmp_path):
    helpers.train(tmp_path / "run", env=Counter)
    with pytest.raises(ConfigError, match="not trained on an env by name"):
        garage_lite.record(tmp_path / "run", tmp_path / "data", env_kwargs={"length": 2})
    with pytest.raises(ConfigError, match="has no id: name one with --env"):
        garage_lite.play(tmp_path / "run", tmp_path / "film.gif", env_kwargs={"length": 2})
