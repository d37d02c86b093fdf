"""garage's DQN, DDPG, TD3, SAC and MTSAC, with linear networks whose weights are known."""

import csv
import importlib
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from garage_lite import load_policy
from garage_lite.compat import Trainer
from garage_lite.compat.envs import GymEnv, MultiEnvWrapper
from garage_lite.compat.envs.multi_env_wrapper import round_robin_strategy
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.np.exploration_policies import (
    AddGaussianNoise,
    AddOrnsteinUhlenbeckNoise,
    EpsilonGreedyPolicy,
)
from garage_lite.compat.replay_buffer import PathBuffer
from garage_lite.compat.sampler import DefaultWorker, FragmentWorker, LocalSampler
from garage_lite.core import ConfigError
from tests.algos.off_policy.helpers import assign
from tests.compat.own_parts import Constant, Corridor, config

torch_only = pytest.mark.torch
STILL = {"policy_lr": 0, "qf_lr": 0}


def part(framework, package, name):
    return getattr(importlib.import_module(f"garage_lite.compat.{framework}.{package}"), name)


def linear(framework, package, name, spec, kernel=0, bias=0):
    network = part(framework, package, name)(
        spec, hidden_sizes=(), **FLAT.get((framework, name), {})
    )
    assign(network.to_core(), output_kernel=kernel, output_bias=bias)
    return network


FLAT = {("tf", "ContinuousMLPPolicy"): {"output_nonlinearity": None}}


def corridor(bonus=2.0):
    """Two steps, and then a timeout."""
    env = Corridor(limit=2)
    env.set_task(bonus)
    return env


def make(framework, name, env, *, qf=None, explore=None, worker=DefaultWorker, **settings):
    """Each Q-function gives 10, unless `qf` has other weights."""
    spec, qf = env.spec, qf or {"bias": 10}
    if name == "DQN":
        qfs = {"qf": linear(framework, "q_functions", "DiscreteMLPQFunction", spec, **qf)}
        policy = part(framework, "policies", "DiscreteQFArgmaxPolicy")(env_spec=spec, **qfs)
    else:
        keys = {"DDPG": ["qf"], "TD3": ["qf" if framework == "tf" else "qf1", "qf2"]}
        qfs = {
            key: linear(framework, "q_functions", "ContinuousMLPQFunction", spec, **qf)
            for key in keys.get(name, ["qf1", "qf2"])
        }
        family = "Continuous" if framework == "tf" else "Deterministic"
        family = "TanhGaussian" if "SAC" in name else family
        policy = linear(framework, "policies", f"{family}MLPPolicy", spec)
    agent = explore(spec, policy) if explore else policy
    if "SAC" not in name:
        settings["exploration_policy"] = agent if explore else None
    steps = "gradient_steps_per_itr" if "SAC" in name else "n_train_steps"
    steps = "grad_steps_per_env_step" if (framework, name) == ("torch", "TD3") else steps
    defaults = {
        "replay_buffer": PathBuffer(1000),
        "sampler": LocalSampler(agent, env, max_episode_length=500, worker_class=worker),
        "steps_per_epoch": 1,
        "min_buffer_size": 1,
        "buffer_batch_size": 4,
        "max_episode_length_eval": 1,
        steps: settings.pop("gradient_steps", 1),
    }
    if steps == "grad_steps_per_env_step":
        defaults["update_after"] = 0
    cls = part(framework, "algos", name)
    algo = cls(env_spec=spec, policy=policy, **qfs, **defaults | settings)
    algo.core.compile = None if framework == "torch" else False  # TF takes seconds to compile.
    return algo


def train(algo, env, folder, n_epochs=1, batch_size=8):
    trainer = Trainer(config(folder))
    trainer.setup(algo, env)
    trainer.train(n_epochs, batch_size)
    return rows(folder)


def rows(folder):
    with (folder / "progress.csv").open() as file:
        found = list(csv.DictReader(file))
    return [{key: float(text) for key, text in row.items() if text} for row in found]


def weights(network):
    return network.to_core().get_param_values()


@pytest.mark.parametrize(
    ("settings", "target"),
    [
        ({"reward_scale": 3, "discount": 0.5}, 3 * 2 + 0.5 * 10),
        ({"clip_return": 4}, 4),
        ({"clip_pos_returns": True}, 0),
    ],
)
def test_ddpgs_target_bootstraps_at_a_timeout(backend_name, tmp_path, settings, target):
    algo = make(backend_name, "DDPG", corridor(), **STILL, **settings)
    (row,) = train(algo, corridor(), tmp_path)
    assert row["QFunction/AverageQFunctionLoss"] == pytest.approx((target - 10) ** 2)
    assert (row["QFunction/MaxY"], row["QFunction/MaxQ"]) == pytest.approx((target, 10))
    assert row["Policy/AveragePolicyLoss"] == pytest.approx(-10)
    assert (row["Evaluation/NumEpisodes"], row["Evaluation/AverageReturn"]) == (100, 2)


@torch_only
@pytest.mark.parametrize("worker", [DefaultWorker, FragmentWorker])
def test_an_epoch_is_rounds_that_learn_once_the_buffer_holds_enough(tmp_path, worker):
    settings = {"steps_per_epoch": 3, "gradient_steps": 5, "min_buffer_size": 16}
    algo = make("torch", "DDPG", corridor(), worker=worker, **settings)
    first, second = train(algo, corridor(), tmp_path, n_epochs=2)
    assert (first["TotalEnvSteps"], first["GradientSteps"]) == (24, 10)
    assert (second["TotalEnvSteps"], second["GradientSteps"]) == (48, 25)
    assert ("Evaluation/Iteration" in first, second["Evaluation/Iteration"]) == (False, 3)
    assert algo.replay_buffer.n_transitions_stored == 48


@torch_only
@pytest.mark.parametrize("name", ["DDPG", "SAC"])
def test_what_the_user_stored_is_learned_from(tmp_path, name):
    """Theirs are 98% of the steps, and terminal, with the reward 7."""
    keys = "observations", "actions", "rewards", "next_observations", "terminals"
    keys = [key.removesuffix("s") for key in keys] if name == "SAC" else keys
    buffer = PathBuffer(1000)
    step = dict(zip(keys, (0.0, 0.0, 7.0, 0.0, True), strict=True))
    buffer.add_path({key: np.full((392, 1), value) for key, value in step.items()})
    settings = {"replay_buffer": buffer, "min_buffer_size": 300, "buffer_batch_size": 999}
    (row,) = train(make("torch", name, corridor(), **STILL, **settings), corridor(), tmp_path)
    column = "QF/Qf1Loss" if name == "SAC" else "QFunction/AverageQFunctionLoss"
    assert row[column] == pytest.approx(9, rel=0.03)
    assert (row["TotalEnvSteps"], buffer.n_transitions_stored) == (8, 400)
    assert set(buffer.sample_transitions(999)[keys[3]].flat) == {0, 1, 2}


@torch_only
def test_a_buffers_own_sampling_is_obeyed(tmp_path):
    class Generous(PathBuffer):
        def sample_transitions(self, batch_size):
            assert batch_size == 4
            return {**super().sample_transitions(4), "rewards": np.full((4, 1), 13.0)}

    settings = {"replay_buffer": Generous(99), "discount": 0, "gradient_steps": 2}
    (row,) = train(make("torch", "DDPG", corridor(), **STILL, **settings), corridor(), tmp_path)
    assert row["QFunction/AverageQFunctionLoss"] == 9


def epsilon_greedy(spec, policy):
    return EpsilonGreedyPolicy(spec, policy, total_timesteps=64, min_epsilon=0, decay_ratio=1)


@pytest.mark.parametrize(("n_rounds", "is_copied"), [(3, False), (4, True)])
def test_dqn_copies_its_target_by_rounds(backend_name, tmp_path, n_rounds, is_copied):
    every = {"target_network_update_freq" if backend_name == "tf" else "target_update_freq": 3}
    env = GymEnv("CartPole-v1", max_episode_length=2)
    algo = make(backend_name, "DQN", env, steps_per_epoch=n_rounds, **every)
    train(algo, env, tmp_path)
    target = algo.core.target_qf.get_param_values()
    assert np.array_equal(target, algo.core.qf.get_param_values()) == is_copied


@torch_only
def test_dqn_fills_its_buffer_first_and_clips_scaled_rewards(tmp_path):
    env = GymEnv("CartPole-v1", max_episode_length=2)
    settings = {"reward_scale": 8, "clip_rewards": 3, "discount": 0.5, "min_buffer_size": 24}
    algo = make("torch", "DQN", env, explore=epsilon_greedy, qf_lr=0, **settings)
    (row,) = train(algo, env, tmp_path)
    assert (row["TotalEnvSteps"], row["EpsilonGreedyPolicy/Epsilon"]) == (32, 0.5)
    assert (row["QFunction/AverageY"], row["QFunction/AverageQFunctionLoss"]) == (8, 2 - 0.5)
    assert (row["Evaluation/NumEpisodes"], row["Evaluation/100EpRewardMean"]) == (10, 1)


def test_td3_moves_its_policy_as_each_framework_counts(backend_name, tmp_path):
    """On torch at steps 0 and 2 of each round; on TF at every step of rounds 0 and 2."""
    algo = make(backend_name, "TD3", corridor(), steps_per_epoch=4, gradient_steps=3)
    train(algo, corridor(), tmp_path)
    steps = algo.core.critic_optimizer.steps, algo.core.policy_optimizer.steps
    assert steps == (12, 8 if backend_name == "torch" else 6)


def test_td3s_target_noise_is_in_the_actions_units(backend_name, tmp_path):
    """Q is the action, so the target is the noise. Only torch's keeps to the bounds of 2."""
    env = GymEnv("Pendulum-v1", max_episode_length=2)
    names = ("policy_noise", "policy_noise_clip", "reward_scaling")
    if backend_name == "tf":
        names = ("exploration_policy_sigma", "exploration_policy_clip", "reward_scale")
    settings = dict(zip(names, (1e6, 3, 1e-9), strict=True))
    qf = {"kernel": [[0], [0], [0], [1]]}
    algo = make(backend_name, "TD3", env, qf=qf, discount=1, **STILL, **settings)
    (row,) = train(algo, env, tmp_path)
    assert row["QFunction/AverageAbsY"] == pytest.approx(3 if backend_name == "tf" else 2)


@torch_only
def test_td3_starts_with_another_policy_and_evaluates_with_noise(tmp_path):
    def explore(spec, policy):
        return AddGaussianNoise(spec, policy, 1, max_sigma=0.01, min_sigma=0.01)

    settings = {"uniform_random_policy": Constant(0.5), "start_steps": 2, "update_after": 24}
    algo = make("torch", "TD3", corridor(0), explore=explore, **STILL, **settings)
    found = train(algo, corridor(0), tmp_path, n_epochs=3)
    assert [row["AverageReturn"] for row in found] == pytest.approx([1, 1, 0], abs=0.05)
    assert [row["GradientSteps"] for row in found] == [0, 0, 1]
    assert found[-1]["Evaluation/StdReturn"] == pytest.approx(0.01, rel=0.6)


@torch_only
def test_sac_collects_its_minimum_first_and_learns_its_temperature_at_the_policys_rate(tmp_path):
    settings = {"initial_log_entropy": -1, "policy_lr": 0.1, "qf_lr": 0, "min_buffer_size": 20}
    algo = make("torch", "SAC", corridor(), eval_env=corridor(5), **settings)
    (row,) = train(algo, corridor(), tmp_path)
    assert row["TotalEnvSteps"] == row["ReplayBuffer/buffer_size"] == 20
    assert row["AlphaTemperature/mean"] == pytest.approx(math.exp(-1.1))
    assert row["Evaluation/AverageReturn"] == pytest.approx(5, abs=0.11)
    assert row["Average/TrainAverageReturn"] == pytest.approx(row["AverageReturn"])


@torch_only
def test_sacs_entropy_is_that_of_actions_within_one_whatever_the_bounds(tmp_path):
    """That of tanh(z) for a standard normal z is 0.67."""
    env = GymEnv("Pendulum-v1", max_episode_length=2)
    algo = make("torch", "SAC", env, fixed_alpha=2, buffer_batch_size=9999, **STILL)
    assign(algo.core.policy, log_std_kernel=0, log_std=0)
    (row,) = train(algo, env, tmp_path)
    assert row["Policy/Loss"] == pytest.approx(-10 - 2 * 0.67, abs=0.02)


@torch_only
def test_mtsac_has_a_temperature_and_columns_for_each_task(tmp_path):
    def tasks(mode="add-onehot"):
        envs = [corridor(1), corridor(3)]
        return MultiEnvWrapper(envs, round_robin_strategy, mode, env_names=["low", "high"])

    algo = make("torch", "MTSAC", tasks(), num_tasks=2, eval_env=tasks(), **STILL)
    (row,) = train(algo, tasks(), tmp_path / "with")
    assert [row[f"{name}/AverageReturn"] for name in ("low", "high", "Average")] == [1, 3, 2]
    assert (row["low/NumEpisodes"], algo.core.current_temperature().shape) == (5, (2,))
    env = GymEnv("Pendulum-v1", max_episode_length=2)
    with pytest.raises(ConfigError, match="num_tasks=2"):
        train(make("torch", "MTSAC", env, num_tasks=2, eval_env=[env]), env, tmp_path / "without")
    alone = make("torch", "MTSAC", env, num_tasks=1, eval_env=[env, env])
    assert train(alone, env, tmp_path / "alone")[0]["Average/NumEpisodes"] == 10


def test_each_network_has_its_own_optimizer_and_decay(backend_name, tmp_path):
    """With Q = 10 + 2a and targets of 10, only the decay moves Q."""
    if backend_name == "torch":
        from torch.optim import SGD

        chosen, decay = (SGD, {"lr": 0.25}), 0.5
    else:
        import tensorflow as tf

        chosen, decay = (tf.compat.v1.train.GradientDescentOptimizer, {"learning_rate": 0.25}), 0.25
    settings = {"qf_optimizer": chosen, "qf_weight_decay": decay, "policy_lr": 0.125, "discount": 0}
    qf = {"kernel": [[0], [2]], "bias": 10}
    algo = make(backend_name, "DDPG", corridor(10), qf=qf, **settings)
    train(algo, corridor(10), tmp_path)
    assert algo.core.qf.get_param_values() == pytest.approx(np.array([0, 2, 10]) * (1 - 0.125))
    assert weights(algo.policy)[-1] == pytest.approx(0.125)


def drifting(spec, policy):
    return AddOrnsteinUhlenbeckNoise(spec, policy, sigma=3)


@pytest.mark.parametrize(
    ("framework", "name", "explore"),
    [
        pytest.param("torch", "DQN", epsilon_greedy, marks=torch_only),
        pytest.param("torch", "TD3", drifting, marks=torch_only),
        pytest.param("torch", "SAC", None, marks=torch_only),
        pytest.param("tf", "DDPG", drifting, marks=pytest.mark.tf),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, framework, name, explore):
    def run(folder, n_epochs):
        set_seed(3)
        env = GymEnv("CartPole-v1" if name == "DQN" else "Pendulum-v1", max_episode_length=3)
        settings = {"explore": explore, "worker": FragmentWorker, "steps_per_epoch": 2}
        if name == "TD3":
            import torch

            settings["qf_optimizer"] = torch.optim.Adagrad, {"lr_decay": 0.5}
        algo = make(framework, name, env, **settings)
        return train(algo, env, folder, n_epochs), algo

    unbroken, algo = run(tmp_path / "unbroken", 2)
    run(tmp_path / "broken", 1)
    trainer = Trainer(config(tmp_path / "broken"))
    trainer.restore(tmp_path / "broken")
    trainer.resume(n_epochs=2)
    resumed = rows(tmp_path / "broken")
    assert resumed[1] | {"TotalTime": 0} == unbroken[1] | {"TotalTime": 0}
    assert_array_equal(load_policy(tmp_path / "broken").get_param_values(), weights(algo.policy))


@torch_only
@pytest.mark.parametrize("name", ["DQN", "TD3", "SAC"])
def test_to_moves_all_that_learns(tmp_path, name):
    from tests.devices.fake_gpu import fake_gpu

    env = GymEnv("CartPole-v1" if name == "DQN" else "Pendulum-v1", max_episode_length=2)
    algo = make("torch", name, env, qf={"kernel": 1})
    with fake_gpu() as gpu:
        algo.to(gpu.device)
        before = weights(algo.policy)
        train(algo, env, tmp_path)
        assert algo.core.policy is algo.policy.to_core()
        assert algo.core.backend.device.startswith(gpu.device)
        assert (weights(algo.policy) != before).any()


@torch_only
def test_what_cannot_work_is_told_at_once():
    class Own(part("torch", "algos", "SAC")):
        def _actor_objective(self):
            """Nothing would call it."""

    with pytest.raises(ConfigError, match="_actor_objective"):
        Own(corridor().spec, None, None, None, PathBuffer(9), gradient_steps_per_itr=1)
    with pytest.raises(ConfigError, match="PathBuffer"):
        make("torch", "DDPG", corridor(), replay_buffer=[])
    with pytest.warns(UserWarning, match="never start"):
        make("torch", "DDPG", corridor(), min_buffer_size=2000)
