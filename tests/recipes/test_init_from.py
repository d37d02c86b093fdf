import copy
import shutil
import types
from pathlib import Path

import numpy as np
import pytest

import garage_lite
from garage_lite import algos
from garage_lite.agents import AgentFactory, PPOAgent
from garage_lite.algos import BC
from garage_lite.core import ConfigError, StorageError, pickling, tree
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, init_from
from garage_lite.multiagent import train_self_play
from garage_lite.recipes import make_algorithm, prepare
from tests.algos.model_based.helpers import tiny_model_based
from tests.recipes.helpers import REPLAY, TINY, BonusPPO, are_equal, config_of, encoder, make_ppo

CARTPOLE, PENDULUM = GymEnv("CartPole-v1").spec, GymEnv("Pendulum-v1").spec
STORED = Path(__file__).parents[1] / "stored" / "files"
PPO = {"hidden_sizes": [5], "normalize_obs": True, "normalize_rewards": True, "update_epochs": 1}
SMALL = {"hidden_sizes": [5], "buffer_size": 100, **REPLAY}


@pytest.fixture
def start(tmp_path, backend_name, monkeypatch):
    """Builds an algorithm from a run, with unpickling ruled out."""

    def build(algo, run, env="CartPole-v1", backend=backend_name, **config):
        with monkeypatch.context() as patch:
            if algo != "cmaes":  # Its own strategy is a pickle.
                patch.setattr(pickling, "load", None)
            config = TINY | {"init_from": run, **config}
            return prepare(algo, env, backend=backend, out=tmp_path / "new", config=config).runner

    return build


@pytest.mark.filterwarnings("error:init_from")
def test_networks_and_statistics_come_along_and_the_rest_is_fresh(short_run, start):
    old = short_run("ppo", hidden_nonlinearity="relu", **PPO)
    runner = start("ppo", old.folder, seed=2)
    new, before, now = runner.algo, old.algo.get_state(), runner.algo.get_state()
    assert are_equal(new.policy, old.policy)
    observations = np.ones((2, 4), np.float32)
    values = [algo.baseline.predict({"observations": observations}) for algo in (old.algo, new)]
    np.testing.assert_array_equal(*values)
    assert tree.equal(now["reward_scaler"]["statistics"], before["reward_scaler"]["statistics"])
    assert (new.normalize_rewards, new.optimizer.steps, runner.total_env_steps) == (True, 0, 0)
    assert now["policy"]["rng"] != before["policy"]["rng"]
    for policy in (old.policy, new.policy):  # The statistics go on from where they were.
        policy.update_obs_statistics(observations)
    assert are_equal(new.policy, old.policy)


@pytest.mark.filterwarnings("ignore:init_from")
def test_a_fresh_baseline_leaves_the_trunk_that_it_shares_as_it_was_taken(short_run, start):
    old = short_run("ppo", **PPO)
    new = start("ppo", old.folder / "policy.safetensors", seed=2, share_trunk=True)
    assert are_equal(new.policy, old.policy)


def test_the_run_records_it_and_resumes_without_it(short_run):
    old = short_run("ppo", out="old", **PPO)
    options = {"init_from": str(old.folder), "lr": 1e-3, "clip_range": 0.2, "update_epochs": 1}
    whole, part = short_run("ppo", out="whole", steps=96, **options), short_run("ppo", **options)
    assert config_of(part).items() >= {"init_from": str(old.folder), "hidden_sizes": [5]}.items()
    shutil.rmtree(old.folder)
    assert are_equal(garage_lite.resume(part.folder, steps=96, console=False).policy, whole.policy)


@pytest.mark.filterwarnings("error:init_from")
@pytest.mark.parametrize(
    ("algo", "roles"),
    [
        ("sac", ["critics", "target_critics", "log_temperature"]),
        ("td3", ["critics", "target_critics", "target_policy"]),
        ("rainbow", ["target_qf"]),
        ("mbpo", ["critics", "dynamics"]),
    ],
)
def test_each_role_is_taken(short_run, start, algo, roles):
    env = "CartPole-v1" if algo == "rainbow" else "Pendulum-v1"
    old = short_run(algo, env, **SMALL | tiny_model_based(algo))
    new = start(algo, old.folder, env, buffer_size=100, min_buffer_size=10).algo
    for role in ("policy", *roles):
        parts = (tree.leaves(getattr(each, role)) for each in (old.algo, new))
        assert all(are_equal(*pair) for pair in zip(*parts, strict=True))
    assert len(new.buffer) == 0


@pytest.mark.filterwarnings("ignore:init_from")
def test_a_newly_chosen_temperature_is_obeyed(short_run, start):
    old = short_run("sac", "Pendulum-v1", **SMALL)
    new = start("sac", old.folder, "Pendulum-v1", temperature=0.2).algo
    assert np.exp(new.backend.numpy(new.log_temperature())) == pytest.approx(0.2)


def test_a_newly_chosen_init_std_is_reported(short_run, start):
    old = short_run("ppo", "Pendulum-v1", **PPO)
    with pytest.warns(UserWarning, match="init_std has no effect"):
        start("ppo", old.folder, "Pendulum-v1", init_std=0.1)


@pytest.mark.filterwarnings("ignore:init_from")
def test_a_fixed_temperature_is_obeyed(short_run, start):
    old = short_run("sac", "Pendulum-v1", **SMALL)
    new = start("sac", old.folder, "Pendulum-v1", temperature=0.2, learn_temperature=False).algo
    assert np.exp(new.backend.numpy(new.log_temperature())) == pytest.approx(0.2)


@pytest.mark.parametrize("algo", ["dqn", "ddpg"])
def test_from_a_policy_file_the_target_follows_the_policy(short_run, start, algo, recwarn):
    env = "CartPole-v1" if algo == "dqn" else "Pendulum-v1"
    old = short_run(algo, env, normalize_obs=True, **SMALL)
    new = start(algo, old.folder / "policy.safetensors", env).algo
    assert are_equal(new.target_qf if algo == "dqn" else new.target_policy, old.policy)
    assert any("start fresh: critics.0" in str(each.message) for each in recwarn) == (algo != "dqn")


def test_another_algorithm_takes_what_fits_and_says_what_it_left(short_run, start):
    old = short_run("ppo", share_trunk=True, **PPO)
    with pytest.warns(
        UserWarning, match="TRPO takes policy.*baseline does not fit.*fresh: baseline"
    ):
        assert are_equal(start("trpo", old.folder).policy, old.policy)


def test_a_cloned_policy_is_fine_tuned(backend_name, start, tmp_path):
    config = {"hidden_sizes": [3], "hidden_nonlinearity": "relu", "normalize_obs": True}
    policy = make_algorithm("ppo", CARTPOLE, backend=backend_name, config=config).policy
    runner = LocalRunner(tmp_path / "clone", console=False)
    runner.setup(BC(CARTPOLE, policy, policy.to_backend("np"), compile=False), "CartPole-v1")
    runner.train(1, 32)
    with pytest.warns(UserWarning, match="start fresh: baseline"):
        new = start("trpo", runner.folder).policy
    assert (are_equal(new, policy), new.hidden_nonlinearity) == (True, "relu")


@pytest.mark.filterwarnings("ignore:init_from")
@pytest.mark.parametrize("algo", ["cem", "cmaes"])
def test_a_search_starts_from_the_policy(short_run, start, algo):
    if algo == "cmaes":
        pytest.importorskip("cma")
    old = short_run("ppo", **PPO)
    new = start(algo, old.folder, search_std=1e-6).algo
    np.testing.assert_allclose(new.ask().mean(0), old.policy.get_param_values(), atol=1e-4)


@pytest.mark.parametrize("make", [BonusPPO, make_ppo])
def test_users_algorithms_and_networks(short_run, backend_name, make):
    garage_lite.register_algorithm("mine", make)
    old = short_run("mine", network=encoder, **PPO)
    config = {"init_from": old.folder, "network": encoder}
    new = make_algorithm("mine", CARTPOLE, backend=backend_name, config=config)
    assert are_equal(new.baseline, old.algo.baseline)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"hidden_sizes": [6]}, r"policy of .* does not fit.*\(5,\) there, and \(6,\) here"),
        ({"normalize_obs": False}, "obs_count"),
        ({"hidden_nonlinearity": "relu"}, "hidden_nonlinearity is 'tanh'"),
        ({"share_trunk": True}, "baseline of .* does not fit"),
        ({"env": "Acrobot-v1"}, "does not fit"),
    ],
)
def test_a_misfit_is_refused(short_run, start, config, message):
    old = short_run("ppo", **PPO)
    with pytest.raises(ConfigError, match=message):
        start("ppo", old.folder, **config)


def test_what_is_no_run_is_refused(start, tmp_path):
    for path in (tmp_path, tmp_path / "missing"):
        with pytest.raises(StorageError, match="finds no policy"):
            start("ppo", path)
    with pytest.raises(ConfigError, match="run's folder or a policy file"):
        start("ppo", True)


def test_a_plain_algorithm_takes_its_parts_by_their_names(short_run, backend_name):
    old = short_run("ppo", **PPO)
    parts = make_algorithm("ppo", CARTPOLE, backend=backend_name, config=PPO)
    init_from(types.SimpleNamespace(policy=parts.policy, _baseline=parts.baseline), old.folder)
    assert are_equal(parts.policy, old.policy)
    assert are_equal(parts.baseline, old.algo.baseline)


class WithModule(algos.PPO):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.predictor, self.count = encoder(4, self.backend.name), 0
        self.backend.call_network(
            self.predictor, [self.backend.tensor([[0.0] * 4])], training=False
        )


def test_a_subclass_takes_its_own_networks_and_not_its_counters(backend_name, tmp_path):
    def count(runner):
        runner.algo.count += 1

    options = {"backend": backend_name, "out": tmp_path, "console": False, "callbacks": [count]}
    old = garage_lite.train(WithModule, "CartPole-v1", config=TINY | PPO, **options).algo
    new = make_algorithm(WithModule, CARTPOLE, backend=backend_name, config={"init_from": tmp_path})
    b = new.backend
    assert tree.equal(*(b.arrays(b.variables(algo.predictor)) for algo in (old, new)))
    assert new.count == 0


@pytest.mark.both
def test_across_back_ends(tmp_path):
    options = {"out": tmp_path, "console": False, "config": TINY | SMALL}
    old = garage_lite.train("sac", "Pendulum-v1", backend="tf", **options)
    new = make_algorithm("sac", PENDULUM, backend="torch", config={"init_from": tmp_path})
    for name, value in old.algo.critics[1].get_state()["variables"].items():
        np.testing.assert_array_equal(new.critics[1].get_state()["variables"][name], value)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_the_first_releases_runs(backend_name, algo):
    policy = garage_lite.load_policy(STORED / algo, backend_name)
    config = {"init_from": STORED / algo}
    new = make_algorithm(algo, policy.env_spec, backend=backend_name, config=config)
    assert are_equal(new.policy, policy)


def test_an_agent_and_its_copies(short_run, backend_name):
    old = short_run("ppo", **PPO)
    agent = PPOAgent(CARTPOLE, backend=backend_name, init_from=old.folder)
    assert are_equal(agent.critic, old.algo.baseline)
    shutil.rmtree(old.folder)
    assert copy.deepcopy(agent) == AgentFactory.from_state(agent.get_state()) == agent


@pytest.mark.filterwarnings("error:init_from")
@pytest.mark.parametrize(("algo", "settings"), [("ppo", {}), ("exit", {"budget": 2})])
def test_self_play(backend_name, tmp_path, algo, settings):
    def train(out, **config):
        config |= {"batch_size": 16, "n_envs": 2, "eval_episodes": 0, "compile": False, **settings}
        options = {"backend": backend_name, "out": tmp_path / out, "console": False, "steps": 16}
        return train_self_play("TicTacToe-v0", algo, config=config, **options)

    old = train("old", hidden_sizes=[5])
    new = train("new", init_from=old.folder, lr=0.0)
    assert are_equal(new.policy, old.policy)
    assert config_of(new)["init_from"] == str(old.folder)
