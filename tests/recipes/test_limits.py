"""Absurd sizes are refused by name. One that was not would exhaust the memory or never end."""

import numpy as np
import pytest

import garage_lite
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import StackFrames
from garage_lite.experiment import LocalRunner
from garage_lite.np.policies import CategoricalCNNPolicy, CategoricalMLPPolicy
from garage_lite.np.q_functions import DiscreteMLPQFunction
from garage_lite.recipes import prepare
from garage_lite.sampler import LocalSampler
from garage_lite.spaces import Box, Discrete, Image

CARTPOLE, PENDULUM, POINT = "CartPole-v1", "Pendulum-v1", "garage_lite/PointNavigation-v0"
SPEC = EnvSpec(Box(-1, 1, (4,)), Discrete(2))


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algo", "env", "name", "value"),
    [
        ("ppo", CARTPOLE, "n_envs", 1e6),
        ("ppo", CARTPOLE, "n_envs", 10**400),
        ("ppo", CARTPOLE, "n_workers", 1e6),
        ("ppo", CARTPOLE, "n_threads", 1e12),
        ("ppo", CARTPOLE, "batch_size", 1e12),
        ("ppo", CARTPOLE, "update_epochs", 1e12),
        ("ppo", CARTPOLE, "hidden_sizes", (1e6, 1e6)),
        ("ppo", CARTPOLE, "hidden_sizes", (90_000, 90_000)),
        ("ppo", CARTPOLE, "hidden_sizes", (10_000,) * 100),
        ("ppo", CARTPOLE, "hidden_sizes", (8,) * 100_000),
        ("rainbow", CARTPOLE, "n_atoms", 1e9),
        ("rainbow", CARTPOLE, "n_steps", 1e12),
        ("qrdqn", CARTPOLE, "n_quantiles", 1e9),
        ("sac", PENDULUM, "minibatch_size", 1e12),
        ("sac", PENDULUM, "gradient_steps", 900_000),
        ("sac", PENDULUM, "n_critics", 1e6),
        ("cem", CARTPOLE, "population_size", 1e9),
        ("mbpo", PENDULUM, "num_models", 1e6),
        ("mbpo", PENDULUM, "model_hidden_sizes", (1e6,)),
        ("promp", POINT, "meta_batch_size", 1e9),
        ("rl2", POINT, "episodes_per_trial", 1e12),
        ("rl2", POINT, "train_tasks", 1e12),
    ],
    ids=lambda value: str(value)[:20],
)
def test_train_refuses_an_absurd_size_by_name_and_leaves_no_run(tmp_path, algo, env, name, value):
    with pytest.raises(ConfigError, match=name) as refusal:
        garage_lite.train(algo, env, out=tmp_path / "run", config={name: value})
    assert len(str(refusal.value)) < 1000
    assert not (tmp_path / "run").exists()


@pytest.mark.torch
@pytest.mark.parametrize("name", ["baseline", "recurrent", "sampler"])
def test_a_list_in_place_of_a_name_is_refused(tmp_path, name):
    with pytest.raises(ConfigError, match=name):
        garage_lite.train("ppo", CARTPOLE, out=tmp_path, config={name: [1]})


@pytest.mark.torch
def test_large_sizes_that_people_use_are_taken(tmp_path):
    config = {"batch_size": 2**22, "hidden_sizes": (8192, 8), "minibatch_size": 10**9}
    assert prepare("ppo", CARTPOLE, out=tmp_path, config=config).batch_size == 2**22


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: LocalSampler(CARTPOLE, n_envs=10**6), "n_envs"),
        (lambda: LocalRunner(n_threads=10**6), "n_threads"),
        (lambda: StackFrames(GymEnv(CARTPOLE), 10**12), "n_frames"),
        (lambda: DiscreteMLPQFunction(SPEC, n_atoms=10**9), "n_atoms"),
        (lambda: CategoricalMLPPolicy(SPEC, recurrent="lstm", hidden_dim=90_000), "hidden_dim"),
        (
            lambda: CategoricalCNNPolicy(
                EnvSpec(Image((8, 8, 3)), Discrete(2)), filters=((10**9, 3),)
            ),
            "filters",
        ),
        (
            lambda: LocalSampler(CARTPOLE).obtain_steps(CategoricalMLPPolicy(SPEC), 10**12),
            "batch_size",
        ),
    ],
)
def test_parts_built_by_hand_have_the_same_limits(build, name):
    with pytest.raises(ConfigError, match=name):
        build()


def test_a_batch_whose_observations_get_no_memory_names_batch_size(monkeypatch):
    sampler = LocalSampler(CARTPOLE)
    policy = CategoricalMLPPolicy(sampler.spec)
    sampler.obtain_steps(policy, 1)
    monkeypatch.setattr(Box, "zeros", lambda *_: np.zeros(2**60, np.uint8))
    with pytest.raises(ConfigError, match="Lower batch_size"):
        sampler.obtain_steps(policy, 10**6)
