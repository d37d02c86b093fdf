import csv

import gymnasium
import numpy as np
import pytest

import garage_lite
from garage_lite.algos import RL2, RL2TRPO
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, RL2Env
from garage_lite.experiment import LocalRunner, MetaEvaluator
from garage_lite.np.baselines import ZeroBaseline
from garage_lite.recipes import make_algorithm
from garage_lite.spaces import Box, Dict, Discrete, Image
from garage_lite.testing import NoiseEnv
from tests.algos.meta.helpers import POINT, Target, gaussian_policy, sampler_of


class Levers(gymnasium.Env):
    """A wait and then a pull, which pays 1 for the task's lever. Only a memory spans the wait."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, lever):
        self.lever = lever

    def reset(self, *, seed=None, options=None):
        self.has_waited = False
        return np.zeros(1, np.float32), {}

    def step(self, action):
        is_pull, self.has_waited = self.has_waited, True
        return np.ones(1, np.float32), float(is_pull and action == self.lever), is_pull, False, {}


@pytest.mark.torch
def test_it_learns_from_its_first_episode_and_adapts_to_an_ordinary_policy(tmp_path):
    tasks = [GymEnv(Levers(lever), max_episode_length=2) for lever in (0, 1)]
    small = {"hidden_sizes": (16,), "hidden_dim": 16, "batch_size": 400, "eval_episodes": 0}
    options = {"backend": "torch", "seed": 1, "out": tmp_path, "console": False}
    garage_lite.train("rl2", tasks, steps=16_000, config={**small, "lr": 0.01}, **options)
    *_, last = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    pre, post = (float(last[f"{when}Adaptation/AverageReturn"]) for when in ("Pre", "Post"))
    assert pre < 0.7 < 0.9 < post
    assert float(last["AverageReturn"]) == pytest.approx(pre + post, abs=0.3)
    returns = MetaEvaluator(tasks, n_episodes=50).evaluate(tmp_path)
    assert returns.pre.mean() == pytest.approx(0.5, abs=0.15)
    assert returns.post.mean(axis=1).min() > 0.85
    for lever in (0, 1):
        policy = garage_lite.adapt(tmp_path, Levers(lever))
        assert (policy.env_spec.observation_space, policy.memory_size) == (Box(0, 1, (1,)), 0)
        assert policy.get_action(np.ones(1))[1]["prob"][lever] > 0.75


@pytest.mark.parametrize(
    ("observations", "actions"),
    [(Discrete(3), Box(10, 20, (2,))), (Dict(camera=Image((6, 6, 1))), Dict(gear=Discrete(2)))],
)
def test_it_adapts_on_any_spaces(monkeypatch, backend_name, observations, actions):
    monkeypatch.setattr("garage_lite.algos.meta.rl2._CLONING_STEPS", 5)
    env = GymEnv(NoiseEnv(observations, actions))
    policy = garage_lite.adapt(make_algorithm("rl2", env.spec, backend=backend_name), env, 0.5)
    assert policy.get_action(env.reset()[0])[0] in actions


@pytest.mark.torch
def test_the_adapted_policy_takes_pixels_as_the_meta_policy_did(monkeypatch):
    monkeypatch.setattr("garage_lite.algos.meta.rl2._CLONING_STEPS", 5)
    env = NoiseEnv(Box(0, 255, (6, 6, 1), np.uint8), Discrete(2))
    algo = make_algorithm("rl2", GymEnv(env, is_image=True).spec)
    assert isinstance(garage_lite.adapt(algo, env).env_spec.observation_space, Image)


def test_trpos_loss_credits_an_episode_with_the_rest_of_its_trial(backend_name):
    spec = RL2Env.spec_for(GymEnv(Target, max_episode_length=1).spec)
    policy = gaussian_policy(backend_name, spec, recurrent="gru", output_w_init="zeros")
    settings = {"discount": 0.5, "gae_lambda": 1.0, "sequence_length": 2, "compile": False}
    algo, pays_one = RL2TRPO(spec, policy, ZeroBaseline(spec), **settings), (0.0, 0.0, 1.0)
    with sampler_of(algo, pays_one) as sampler:
        steps, _ = sampler.obtain_trial_steps(policy, [pays_one], 4)
    samples = algo.prepare(steps)
    assert samples.advantages.tolist() == [[1.5, 1], [1.5, 1]]
    # The policy moves from N(0, 1) to N(0.5, 1).
    algo.backend.assign(policy.output_bias, np.float32([0.5]))
    ratios = np.exp(0.5 * samples.actions[..., 0] - 0.125)
    loss = algo.backend.numpy(algo.loss(algo.backend.tensors(samples)).value)
    assert loss == pytest.approx(-np.mean(ratios * [1.5, 1]), rel=1e-5)


@pytest.mark.torch
def test_mistakes_in_building_it_are_named():
    env = GymEnv(POINT)
    spec = RL2Env.spec_for(env.spec)

    def build(spec, **settings):
        return RL2(spec, gaussian_policy("torch", spec, **settings), ZeroBaseline(spec))

    with pytest.raises(ConfigError, match="recurrent='gru'"):
        build(spec)
    with pytest.raises(ConfigError, match=r"RL2Env.spec_for\(env.spec\)"):
        LocalRunner().setup(build(env.spec, recurrent="gru"), env)
    with pytest.raises(ConfigError, match="the env that is inside it"):
        LocalRunner().setup(build(spec, recurrent="gru"), RL2Env(env))
    with pytest.raises(ConfigError, match="the env that is inside it"):
        garage_lite.adapt(build(spec, recurrent="gru"), RL2Env(env))
