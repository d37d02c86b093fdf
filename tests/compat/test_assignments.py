"""What is assigned to the attributes of garage's classes is obeyed or refused."""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from garage_lite.compat import Trainer
from garage_lite.compat.envs import GymEnv
from garage_lite.compat.experiment import SetTaskSampler
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.np.baselines import LinearFeatureBaseline
from garage_lite.compat.np.exploration_policies import AddGaussianNoise, EpsilonGreedyPolicy
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import ConfigError
from tests.algos.off_policy.helpers import assign
from tests.compat.own_parts import Constant, Corridor, config
from tests.compat.test_meta_learning import Countdown, countdown, make_maml, make_pearl
from tests.compat.test_off_policy import STILL, corridor, make, part, train, weights

torch_only = pytest.mark.torch
REGULARIZED = {"entropy_method": "regularized"}


def ppo(framework="torch", *, subclass=lambda cls: cls, optimizer=None, **settings):
    set_seed(0)
    env = Corridor(length=7, limit=10)
    policy = part(framework, "policies", "GaussianMLPPolicy")(env.spec, hidden_sizes=(4,))
    if optimizer:
        wrapper = part("torch", "optimizers", "OptimizerWrapper")
        settings["policy_optimizer"] = wrapper(optimizer, policy)
    sampler = LocalSampler(policy, env, max_episode_length=10)
    cls = subclass(part(framework, "algos", "PPO"))
    return cls(env.spec, policy, LinearFeatureBaseline(env.spec), sampler, **settings)


def trained(algo, folder, n_epochs=1):
    train(algo, Corridor(length=7, limit=10), folder, n_epochs, batch_size=14)
    return weights(algo.policy)


def resumed(folder, new_folder, n_epochs, change=lambda _: None):
    trainer = Trainer(config(new_folder))
    trainer.restore(folder)
    change(trainer._algo)
    trainer.resume(n_epochs=n_epochs)
    return trainer._algo


def test_an_assigned_setting_trains_as_the_argument_does(backend_name, tmp_path):
    settings = {"discount": 0.5, "gae_lambda": 0.25, "lr_clip_range": 1e-4, "policy_ent_coeff": 3}
    algo = ppo(backend_name, **REGULARIZED)
    for name, value in settings.items():
        setattr(algo, f"_{name}", value)
    assert {name: getattr(algo, f"_{name}") for name in settings} == settings
    algo.core.compile = False
    found = trained(algo, tmp_path / "assigned")
    algo = ppo(backend_name, **REGULARIZED, **settings)
    algo.core.compile = False
    assert_array_equal(found, trained(algo, tmp_path / "given"))


@torch_only
def test_a_subclass_anneals_across_a_resumption_and_keeps_its_own_attributes(tmp_path):
    def annealing(base):
        class Annealing(base):
            def __init__(self, *arguments, **keywords):
                self._discount, self._tau = 0.5, 0
                super().__init__(*arguments, discount=self._discount, **keywords)
                self.policy, self._env_spec = arguments[1], arguments[0]

            def _train_once(self, itr, episodes):
                self._policy_ent_coeff /= 2
                self._discount /= 2
                self._tau += 1
                return super()._train_once(itr, episodes)

        return Annealing

    settings = {"subclass": annealing, "policy_ent_coeff": 8, **REGULARIZED}
    unbroken = trained(ppo(**settings), tmp_path / "whole", 3)
    trained(ppo(**settings), tmp_path / "first", 2)
    algo = resumed(tmp_path / "first", tmp_path / "rest", 3)
    assert (algo.core.entropy_weight, algo._discount, algo._tau) == (1, 1 / 16, 3)
    assert_array_equal(weights(algo.policy), unbroken)


@torch_only
def test_a_setting_changes_after_restore_and_is_copied(tmp_path):
    trained(ppo(), tmp_path / "first")

    def change(algo):
        algo._n_samples, algo._discount = 3, 0.5

    algo = resumed(tmp_path / "first", tmp_path / "rest", 2, change)
    assert algo.core.optimizer.steps == (1 + 3) * 10
    for other in (copy.deepcopy(algo), pickle.loads(pickle.dumps(algo))):
        assert other.core.discount == 0.5
        other._discount = 0.25
        assert (other.core.discount, algo.core.discount) == (0.25, 0.5)


@pytest.mark.parametrize("name", ["DQN", "DDPG", "TD3"])
def test_off_policy_settings_reach_the_targets(backend_name, tmp_path, name):
    env = GymEnv("CartPole-v1", max_episode_length=2) if name == "DQN" else corridor(bonus=1.0)
    algo = make(backend_name, name, env, **{"qf_lr": 0} if name == "DQN" else STILL)
    scale = "_reward_scaling" if (backend_name, name) == ("torch", "TD3") else "_reward_scale"
    setattr(algo, scale, 3)
    algo._discount, algo._buffer_batch_size = 0.5, 3
    (row,) = train(algo, env, tmp_path)
    assert row["QFunction/MaxY"] == pytest.approx(3 * 1 + 0.5 * 10)


@torch_only
@pytest.mark.parametrize(("double_q", "next_value"), [(True, 0), (False, 4)])
def test_double_q_can_be_switched(tmp_path, double_q, next_value):
    env = GymEnv("CartPole-v1", max_episode_length=2)
    algo = make("torch", "DQN", env, qf={"bias": [0, 4]}, qf_lr=0, double_q=not double_q)
    assign(algo.core.qf, output_kernel=0, output_bias=[1, 1 - 1e-4])  # The target prefers action 1.
    algo._double_q, algo._discount = double_q, 1
    (row,) = train(algo, env, tmp_path)
    loss = max(next_value - 0.5, 0)  # Huber's.
    assert row["QFunction/AverageQFunctionLoss"] == pytest.approx(loss, abs=1e-3)


@torch_only
@pytest.mark.parametrize("settings", [STILL, {"fixed_alpha": 0.5}])
def test_sacs_settings_and_temperature_can_be_assigned(tmp_path, settings):
    import torch

    algo = make("torch", "SAC", corridor(), **settings)
    algo._log_alpha, algo._gradient_steps = torch.tensor([-5.0]), 3
    algo._tau, algo._target_entropy, algo._num_evaluation_episodes = 1.0, 2.0, 2
    (row,) = train(algo, corridor(), tmp_path / "first")
    assert row["AlphaTemperature/mean"] == pytest.approx(math.exp(-5))
    assert (row["GradientSteps"], row["Evaluation/NumEpisodes"]) == (3, 2)
    algo = resumed(tmp_path / "first", tmp_path / "rest", 2)
    assert (algo._log_alpha.item(), algo.core.tau, algo.core.target_entropy) == (-5, 1, 2)
    with pytest.raises(ConfigError, match="one finite number"):
        algo._log_alpha = torch.zeros(2)


@torch_only
def test_the_meta_learners_settings_can_be_assigned(tmp_path):
    tasks = SetTaskSampler(Countdown, wrapper=countdown)
    maml = make_maml("MAMLVPG", countdown(), tasks, meta_batch_size=1)
    maml._meta_batch_size, maml._num_grad_updates = 3, 2
    (row,) = train(maml, countdown(), tmp_path, batch_size=12)
    assert row["TotalEnvSteps"] == 3 * (2 + 1) * 12

    pearl = make_pearl(tasks)
    pearl._kl_lambda, pearl._meta_batch_size, pearl._num_steps_prior = 0.5, 6, 10
    assert (pearl.core.kl_weight, pearl.steps_in_epoch(None)) == (3, 16)
    with pytest.raises(ConfigError, match="num_steps_prior must be"):
        pearl._num_steps_prior = -1


@torch_only
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("_target_qf1", r"to_core\(\)"),
        ("_temporal_regularization_factor", "constructor"),  # It was built without that loss.
        ("_actor_objective", "never called here"),
        ("train_once", "is a method of garage's"),
    ],
)
def test_what_would_have_no_effect_is_refused(name, advice):
    algo = make("torch", "SAC", corridor())
    with pytest.raises(ConfigError, match=f"SAC.{name} .*{advice}"):
        setattr(algo, name, 1)
    with pytest.raises(AttributeError, match=f"SAC.{name} .*{advice}"):
        getattr(algo, name)


def test_values_that_cannot_be_obeyed_are_refused(backend_name):
    algo = ppo(backend_name)
    for name, value, message in [
        ("_discount", 2, "from 0 to 1"),
        ("_policy_ent_coeff", 0.1, "no_entropy"),
        ("_entropy_method", "max", "constructor"),
        ("_env_spec", countdown().spec, "built for the observation_space"),
    ]:
        with pytest.raises(ConfigError, match=message):
            setattr(algo, name, value)
    with pytest.raises(AttributeError, match="no attribute '_misspelt'"):
        _ = algo._misspelt


def test_a_network_cannot_be_replaced(backend_name):
    algo, other = (make(backend_name, "DDPG", corridor()) for _ in range(2))
    for name in ("policy", "_qf"):
        with pytest.raises(ConfigError, match="new algorithm, or copy the weights in"):
            setattr(algo, name, getattr(other, name))


@torch_only
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["Adam", "Adagrad"])
def test_a_scheduler_sets_the_rate_across_a_resumption(tmp_path, name):
    import torch

    def scheduled(base):
        class Scheduled(base):
            def __init__(self, *arguments, **keywords):
                super().__init__(*arguments, **keywords)
                optimizer = self._policy_optimizer._optimizer
                self.scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.5, 0, 2)

            def _train_once(self, itr, episodes):
                result = super()._train_once(itr, episodes)
                self.scheduler.step()
                return result

        return Scheduled

    algo = ppo(subclass=scheduled, optimizer=(getattr(torch.optim, name), {"lr": 0.5}))
    before = weights(algo.policy)
    after = trained(algo, tmp_path / "first")
    assert abs(after - before).max() == pytest.approx(0.25, rel=1e-4)  # A first step is the rate.
    second = resumed(tmp_path / "first", tmp_path / "second", 2)
    assert second.core.optimizer.lr == 0.125
    third = resumed(tmp_path / "second", tmp_path / "third", 3)
    assert_array_equal(weights(third.policy), weights(second.policy))


@torch_only
def test_only_the_rate_of_a_wrapper_can_change(tmp_path):
    import torch

    algo = ppo(optimizer=torch.optim.Adam)
    algo.core.optimizer.lr = 0  # An unchanged wrapper must not undo this.
    assert_array_equal(weights(algo.policy), trained(algo, tmp_path / "still"))
    algo._policy_optimizer._optimizer.param_groups[0]["betas"] = 0.5, 0.5
    with pytest.raises(ConfigError, match="betas was changed"):
        trained(algo, tmp_path / "betas")


@pytest.mark.parametrize(
    ("cls", "kind"), [(AddGaussianNoise, "sigma"), (EpsilonGreedyPolicy, "epsilon")]
)
def test_explorations_limits_can_be_assigned(cls, kind):
    env = corridor()
    explorer = cls(env.spec, Constant(), total_timesteps=1000)
    sampler = LocalSampler(explorer, env, max_episode_length=2)
    assert np.ptp(sampler.obtain_samples(0, 8, None).actions) > 0
    for limit in ("max", "min"):
        setattr(explorer, f"_{limit}_{kind}", 0.0)
    assert np.ptp(sampler.obtain_samples(0, 8, None).actions) == 0
    with pytest.raises(ConfigError, match="_decay_period"):
        explorer._decrement = 0.1
