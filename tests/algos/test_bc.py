import csv

import numpy as np
import pytest
from scipy import stats

from garage_lite import EnvSpec, resume, spaces
from garage_lite.algos import BC
from garage_lite.core import ConfigError, Linear, get_backend, set_seed
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.sampler import LocalSampler
from garage_lite.testing import NoiseEnv
from tests.algos.on_policy.helpers import BOX_SPEC, SPEC, coin, linear
from tests.components.helpers import assert_close, build


class Expert:
    def __init__(self, rule):
        self.rule = rule

    def get_actions(self, observations):
        return [self.rule(observation) for observation in observations], {}


def env_for(spec):
    return NoiseEnv(spec.observation_space, spec.action_space)


def demonstrations(spec, expert):
    with LocalSampler(env_for(spec)) as sampler:
        return sampler.obtain_episodes(expert, n_episodes=20)


def cloned(folder, policy, source, *, n_epochs=1, batch_size=16, env=None, **settings):
    """The rows of the run's log."""
    spec, runner = policy.env_spec, LocalRunner(folder, console=False)
    runner.setup(BC(spec, policy, source, compile=False, **settings), env or env_for(spec))
    runner.train(n_epochs, batch_size)
    with open(folder / "progress.csv") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("name", "loss", "expected"),
    [
        ("GaussianMLPPolicy", None, -stats.norm.logpdf(1, 0.5)),
        ("GaussianMLPPolicy", "mse", 0.5**2),
        ("DeterministicMLPPolicy", None, (1 - np.tanh(0.5)) ** 2),
    ],
)
def test_the_loss_is_on_the_action_that_the_env_got(backend, tmp_path, name, loss, expected):
    episodes = demonstrations(BOX_SPEC, Expert(lambda observation: [3.0]))
    policy = linear(backend, name, BOX_SPEC, bias=0.5)
    [row] = cloned(tmp_path, policy, episodes, loss=loss, update_epochs=1)
    assert_close(float(row["Loss"]), expected)


def test_the_rate_follows_the_epochs_though_no_env_is_stepped(backend, tmp_path):
    policy, episodes = coin(backend), demonstrations(SPEC, Expert(lambda observation: 0))
    lr = Linear(0.1, fraction=0.5)
    rows = cloned(tmp_path, policy, episodes, n_epochs=3, lr=lr, update_epochs=1)
    assert_close(float(rows[0]["Loss"]), -np.log(0.25))
    assert [row["TotalEnvSteps"] for row in rows] == ["0"] * 3
    moved = policy.get_state()["variables"]["output_bias"] - np.log([0.25, 0.75])
    assert_close(moved, np.array([1, -1]) * (0.1 + 0.1 / 3), 1e-3)


@pytest.mark.parametrize("from_episodes", [False, True])
def test_it_learns_the_experts_rule(backend, tmp_path, from_episodes):
    expert, policy = Expert(lambda observation: int(observation[0] > 0)), coin(backend)
    source = demonstrations(SPEC, expert) if from_episodes else expert
    rows = cloned(tmp_path, policy, source, n_epochs=3, batch_size=64, lr=0.2)
    assert policy.get_actions([[-0.5], [0.5]], deterministic=True)[0].tolist() == [0, 1]
    assert ("ExpertReturn" in rows[-1]) != from_episodes
    assert rows[-1].get("AverageReturn", "") in ("", "nan")


def test_a_recurrent_expert_with_joint_actions_on_another_back_end(backend, tmp_path):
    expert = build(get_backend("np"), "JointMLPPolicy", recurrent="gru", hidden_dim=4)
    before, policy = expert.get_param_values(), build(backend, "JointMLPPolicy")
    rows = cloned(tmp_path, policy, expert, n_epochs=4, batch_size=128, lr=0.03)
    assert float(rows[-1]["Loss"]) < float(rows[0]["Loss"])
    assert (expert.get_param_values() == before).all()


def test_a_run_on_episodes_resumes_from_its_folder_alone(backend, tmp_path):
    def run(folder, n_epochs):
        set_seed(0)
        env = GymEnv("CartPole-v1")
        expert = build(get_backend("np"), "CategoricalMLPPolicy", env.observation_space, actions)
        with LocalSampler(env) as sampler:
            episodes = sampler.obtain_episodes(expert, n_episodes=3)
        policy = linear(backend, "CategoricalMLPPolicy", env.spec, normalize_obs=True)
        cloned(tmp_path / folder, policy, episodes, n_epochs=n_epochs, env=env)
        return policy

    actions = spaces.Discrete(2)
    unbroken = run("a", 3)
    run("b", 1)
    resumed = resume(tmp_path / "b", steps=3 * 16, console=False).policy
    assert (resumed.get_param_values() == unbroken.get_param_values()).all()


def test_wrong_parts_are_named(backend):
    expert = Expert(lambda observation: 0)
    other = demonstrations(EnvSpec(SPEC.observation_space, spaces.Discrete(3)), expert)
    for policy, source, loss, message in [
        (coin(backend), [1, 2], None, "EpisodeBatch or a policy, not a list"),
        (coin(backend), other, None, "source was built for"),
        (coin(backend), expert, "msee", "Did you mean 'mse'"),
        (coin(backend), expert, "mse", "cannot train"),
        (build(backend, "DeterministicMLPPolicy"), expert, "log_prob", "cannot train"),
        (build(backend, "DiscreteQFArgmaxPolicy"), expert, None, "cannot train"),
        (build(backend, "CategoricalGRUPolicy"), expert, None, "without memory"),
    ]:
        with pytest.raises(ConfigError, match=message):
            BC(policy.env_spec, policy, source, loss=loss)


def test_sampled_mse_adds_the_variance_and_unclipped_actions_are_learned_whole(backend):
    policy = linear(backend, "GaussianMLPPolicy", BOX_SPEC, init_std=2.0, clip_actions=False)
    settings = {"loss": "sampled_mse", "n_minibatches": 3, "update_epochs": 1, "compile": False}
    algo = BC(BOX_SPEC, policy, None, **settings)
    metrics = algo.learn(np.zeros((9001, 1), np.float32), np.full((9001, 1), 3, np.float32))
    assert backend.arrays(metrics)["Loss"] == pytest.approx([3**2 + 2**2] * 3, rel=0.06)
    assert policy.get_action([0.0])[1]["log_std"] < np.log(2) - 2e-3
