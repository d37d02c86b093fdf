"""ME-PPO, ME-TRPO and MBPO on a linear system, in sequence."""

import time

import numpy as np
import pytest

import garage_lite
from garage_lite.algos import MBPO
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.recipes import make_algorithm, prepare
from garage_lite.sampler import EpsilonGreedy, LocalSampler
from garage_lite.testing import NoiseEnv
from tests.algos.model_based.helpers import LinearSystem, linear_reward, read_rows, tiny_model_based

MODEL = {"model_hidden_sizes": (), "model_lr": 0.03, "num_models": 3, "reward_fn": linear_reward}
ENSEMBLE = {
    **MODEL,
    "hidden_sizes": (16,),
    "normalize_obs": False,
    "horizon": 5,
    "n_rollouts": 200,
    "discount": 0.9,
    "batch_size": 50,
    "eval_episodes": 0,
}


@pytest.mark.parametrize(
    ("name", "extra"), [("me-ppo", {"lr": 1e-2}), ("me-trpo", {"value_lr": 2e-2})]
)
def test_few_real_steps_give_a_good_policy_and_an_honest_log(tmp_path, backend_name, name, extra):
    options = {"backend": backend_name, "steps": 200, "seed": 1, "console": False}
    config = ENSEMBLE | extra
    runner = garage_lite.train(name, LinearSystem, out=tmp_path, config=config, **options)
    assert runner.policy.get_action([1.0], deterministic=True)[0] == pytest.approx(-0.59, abs=0.15)
    first, *_, last = read_rows(tmp_path)
    assert (runner.total_env_steps, last["TotalEnvSteps"]) == (200, "200")
    assert float(last["Imagined/AverageReturn"]) > float(first["AverageReturn"]) / 2
    for column in ("ValidationError", "NewDataError", "RewardError"):
        assert float(last[f"Model/{column}"]) < 0.01


@pytest.mark.torch
@pytest.mark.parametrize(("lr", "n_batches"), [(0.0, 3), (1e-3, 12)])
def test_training_stops_when_the_members_see_no_gain(tmp_path, lr, n_batches):
    config = {**ENSEMBLE, "lr": lr, "max_checks": 4}
    garage_lite.train("me-ppo", LinearSystem, steps=50, out=tmp_path, config=config, console=False)
    assert float(read_rows(tmp_path)[0]["Imagined/Batches"]) == n_batches


@pytest.mark.torch
def test_a_gain_that_only_one_member_sees_is_not_enough():
    def reward_fn(b, observations, actions, next_observations):
        return next_observations[:, 0]

    spec = GymEnv(LinearSystem()).spec
    config = {key: ENSEMBLE[key] for key in ENSEMBLE.keys() - {"batch_size", "eval_episodes"}}
    # At the preset's rate, the noise of so few updates hides the gain on one seed in twelve.
    config |= {"reward_fn": reward_fn, "horizon": 1, "lr": 1e-2}
    algo = make_algorithm("me-ppo", spec, config=config)
    observations, actions = np.random.default_rng(0).normal(size=(2, 200, 1))
    algo.dynamics.fit(observations, actions, observations + actions)
    assert algo.improve_policy()
    kernel = algo.dynamics.named_variables()["output_kernel"]
    algo.backend.assign(kernel, algo.backend.numpy(kernel) * np.float32([[[9]], [[-1]], [[-1]]]))
    algo.take_metrics()
    assert not algo.improve_policy()
    assert algo.take_metrics()["Imagined/ImprovedShare"] == pytest.approx(1 / 3)


@pytest.mark.torch
@pytest.mark.parametrize("real_share", [0.0, 0.25, 1.0])
def test_mbpo_mixes_real_and_imagined_steps(real_share):
    """Imagined rewards are 100 and real ones about 0, so the critics' first error tells the mix."""
    env = GymEnv(NoiseEnv(*[garage_lite.spaces.Box(-1, 1, (2,))] * 2))
    config = {
        **tiny_model_based("mbpo"),
        "reward_fn": lambda b, before, actions, after: 100 + 0 * after[:, 0],
        "real_share": real_share,
        "hidden_sizes": (4,),
        "min_buffer_size": 40,
        "gradient_steps": 1,
        "discount": 0.0,
    }
    algo = make_algorithm("mbpo", env.spec, config=config)
    with LocalSampler(env) as sampler:
        algo.learn(sampler.obtain_steps(algo.policy, 40, exploration=EpsilonGreedy(1.0)))
    assert (len(algo.buffer), len(algo.imagined_buffer)) == (40, 16)
    assert algo.take_metrics()["CriticLoss"] / 2e4 == pytest.approx(1 - real_share, abs=0.03)


@pytest.mark.torch
def test_a_known_env_gets_its_functions_unless_they_are_declined(tmp_path):
    def dynamics(env, **config):
        return prepare("me-ppo", env, out=tmp_path, config=config).runner.algo.dynamics

    assert dynamics("Pendulum-v1").known_env == "Pendulum-v1"
    assert dynamics("Pendulum-v1", known_env=None).learns_reward
    assert dynamics("CartPole-v1").learns_terminal
    with pytest.raises(ConfigError, match="Did you mean 'model_lr'"):
        dynamics("Pendulum-v1", modle_lr=1)
    with pytest.raises(ConfigError, match="but the env is Pendulum-v1"):
        dynamics("Pendulum-v1", known_env="Hopper-v5")
    with pytest.raises(ConfigError, match=r"horizon \(50\) must be a multiple"):
        dynamics("Pendulum-v1", recurrent="gru", horizon=50, exchange_every=5)
    with pytest.raises(ConfigError, match="asynchronous"):
        prepare("mbpo", "Pendulum-v1", out=tmp_path, config={"asynchronous": True})


@pytest.mark.torch
def test_mbpo_gives_a_filled_buffer_to_the_model_and_keeps_whole_rollouts():
    env = GymEnv("Pendulum-v1")
    algo = make_algorithm("mbpo", env.spec, config={"hidden_sizes": (4,)})
    with LocalSampler(env) as sampler:
        algo.buffer.add(sampler.obtain_steps(algo.policy, 30))
    parts = env.spec, algo.policy, algo.qf1, algo.qf2, algo.dynamics
    with pytest.raises(ConfigError, match="which is 150000"):
        MBPO(*parts, horizon={"start": 1, "end": 15})
    assert len(MBPO(*parts, replay_buffer=algo.buffer).dynamics.data) == 30


@pytest.mark.torch
def test_real_steps_are_paced_and_are_all_that_the_env_takes(tmp_path, monkeypatch):
    pauses, n_steps = [], []
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(LinearSystem, "step", counting(LinearSystem.step, n_steps))
    config = {**tiny_model_based("me-ppo"), "simulation_sleep": 0.5, "batch_size": 12, "n_envs": 2}
    garage_lite.train("me-ppo", LinearSystem, steps=24, out=tmp_path, config=config, console=False)
    assert (pauses, len(n_steps)) == ([3, 3], 24)


def counting(function, calls):
    return lambda *arguments: calls.append(1) or function(*arguments)
