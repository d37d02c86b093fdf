"""garage's VPG, PPO and TRPO on torch."""

import csv

import numpy as np
import pytest

from garage_lite.algos.on_policy.solvers import Descent, NaturalStep
from garage_lite.compat import Trainer
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import ConfigError
from tests.compat.own_parts import Corridor, config

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def gt():
    """garage's torch package, with the subpackages that these tests use."""
    import garage_lite.compat.torch.algos
    import garage_lite.compat.torch.optimizers
    import garage_lite.compat.torch.policies
    import garage_lite.compat.torch.value_functions

    return garage_lite.compat.torch


def parts(gt):
    env = Corridor(length=7, limit=10)
    policy = gt.policies.GaussianMLPPolicy(env.spec, hidden_sizes=(4,))
    value_function = gt.value_functions.GaussianMLPValueFunction(env.spec, hidden_sizes=(4,))
    return env.spec, policy, value_function, LocalSampler(policy, env, max_episode_length=10)


def train(algo, folder, n_epochs=1, batch_size=70):
    trainer = Trainer(config(folder))
    trainer.setup(algo, Corridor(length=7, limit=10))
    trainer.train(n_epochs, batch_size)
    return rows(folder)


def rows(folder):
    with (folder / "progress.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_defaults_are_garages(gt):
    vpg, ppo, trpo = (getattr(gt.algos, name)(*parts(gt)).core for name in ("VPG", "PPO", "TRPO"))
    assert [each.gae_lambda for each in (vpg, ppo, trpo)] == [1, 0.97, 0.98]
    assert vpg.solver == vpg.value_solver == Descent()
    assert (vpg.optimizer.lr, vpg.optimizer.epsilon) == (1e-3, 1e-8)
    minibatches = Descent(optimizer={"lr": 2.5e-4}, n_passes=10, minibatch_size=64)
    assert ppo.solver == ppo.value_solver == trpo.value_solver == minibatches
    assert (ppo.clip_range, ppo.optimizer.max_grad_norm, ppo.entropy_weight) == (0.2, None, 0)
    assert trpo.solver == NaturalStep(limit=0.01, damping=1e-5, max_backtracks=14)


def test_an_epoch_has_its_batches_of_whole_episodes_and_garages_columns(gt, tmp_path):
    algo = gt.algos.PPO(*parts(gt), num_train_per_epoch=2)
    (row,) = train(algo, tmp_path, batch_size=65)
    assert (row["TotalEnvSteps"], row["Evaluation/Iteration"]) == ("140", "1")
    assert algo.core.optimizer.steps == algo.core.value_optimizer.steps == 2 * 10 * 2
    assert float(row["GaussianMLPPolicy/KLBefore"]) == 0 < float(row["GaussianMLPPolicy/KL"])
    assert float(row["GaussianMLPPolicy/Entropy"]) == pytest.approx(1.419, abs=0.02)
    assert float(row["GaussianMLPPolicy/dLoss"]) > 0
    assert float(row["GaussianMLPValueFunction/dLoss"]) > 0


def test_trpo_keeps_to_the_limit_of_its_optimizer(gt, tmp_path):
    spec, policy, *rest = parts(gt)
    chosen = (gt.optimizers.ConjugateGradientOptimizer, {"max_constraint_value": 0.002})
    algo = gt.algos.TRPO(spec, policy, *rest, gt.optimizers.OptimizerWrapper(chosen, policy))
    (row,) = train(algo, tmp_path)
    assert 0.001 < float(row["GaussianMLPPolicy/KL"]) <= 0.002


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Adam", {"lr": 0.1, "betas": (0.5, 0.7), "eps": 0.01, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("RMSprop", {"alpha": 0.5}),
        ("SGD", {"lr": 0.1, "momentum": 0.5}),
        ("Adagrad", {}),
    ],
)
def test_an_algorithm_steps_as_the_wrapper_itself_does(gt, name, arguments):
    import torch

    weights = []
    for is_by_hand in (True, False):
        set_seed(1)
        spec, policy, value_function, sampler = parts(gt)
        chosen = getattr(torch.optim, name), arguments
        wrapper = gt.optimizers.OptimizerWrapper(chosen, value_function, max_optimization_epochs=3)
        episodes = sampler.obtain_samples(0, 14, policy)
        if is_by_hand:
            batch = torch.tensor(episodes.observations), torch.tensor(episodes.rewards).float()
            for observations, returns in wrapper.get_minibatch(*batch):
                wrapper.zero_grad()
                value_function.compute_loss(observations, returns).backward()
                wrapper.step()
        else:
            algo = gt.algos.VPG(spec, policy, value_function, vf_optimizer=wrapper, discount=0)
            algo.core.learn_episodes(episodes.to_core())
        weights.append(torch.cat([each.detach().ravel() for each in value_function.parameters()]))
    np.testing.assert_allclose(*weights, atol=1e-5)


def test_the_conjugate_gradient_optimizer_works_in_a_users_own_algorithm(gt):
    import torch

    module = torch.nn.ParameterList([torch.zeros(()), torch.zeros(1)])
    chosen = gt.optimizers.ConjugateGradientOptimizer, {"max_constraint_value": 0.625}
    wrapper = gt.optimizers.OptimizerWrapper(chosen, module)
    x, y = module
    wrapper.zero_grad()
    wrapper.step(f_loss=lambda: x + y[0], f_constraint=lambda: (x**2 + 4 * y[0] ** 2) / 2)
    # The natural gradient is (1, 1/4), and a whole step along it just meets the limit.
    np.testing.assert_allclose([x.item(), y.item()], [-1, -0.25], rtol=1e-4)


def test_a_users_own_policy_and_value_function_are_trained(gt, tmp_path):
    import torch

    class Policy(gt.policies.stochastic_policy.StochasticPolicy):
        def __init__(self, env_spec):
            super().__init__(env_spec, "mine")
            self.mean = torch.nn.Parameter(torch.zeros(1))

        def forward(self, observations):
            normal = torch.distributions.Normal(self.mean.expand(len(observations), 1), 1.0)
            return torch.distributions.Independent(normal, 1), {}

    class Value(gt.value_functions.ValueFunction):
        def __init__(self, env_spec):
            super().__init__(env_spec, "level")
            self.level = torch.nn.Parameter(torch.zeros(()))

        def forward(self, obs):
            return self.level.expand(obs.shape[:-1])

        def compute_loss(self, obs, returns):
            return -self(obs).mean()

    env = Corridor(length=1)
    policy, value_function = Policy(env.spec), Value(env.spec)
    sampler = LocalSampler(policy, env, max_episode_length=1)
    (row,) = train(
        gt.algos.TRPO(env.spec, policy, value_function, sampler), tmp_path, batch_size=20
    )
    # The reward is the action, and the KL divergence is mean² / 2.
    assert policy.mean.item() == pytest.approx(np.sqrt(2 * float(row["mine/KL"])), rel=1e-3)
    assert policy.mean.item() > 0.1
    # On a constant slope, each of Adam's 10 steps is as long as its rate.
    assert value_function.level.item() == pytest.approx(10 * 2.5e-4, rel=1e-3)


def test_each_pass_of_a_wrapper_has_every_row_once(gt):
    import torch

    wrapper = gt.optimizers.OptimizerWrapper(torch.optim.Adam, torch.nn.Linear(1, 1), 2, 2)
    minibatches = list(wrapper.get_minibatch(np.arange(5), -torch.arange(5)))
    assert [len(first) for first, _ in minibatches] == [2, 2, 1] * 2
    assert all(np.array_equal(first, -second) for first, second in minibatches)
    assert sorted(np.concatenate([first for first, _ in minibatches[:3]])) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("method", "stops_gradient", "weights"),
    [("regularized", False, (0.1, 0)), ("regularized", True, (0, 0)), ("max", True, (0, 0.1))],
)
def test_the_entropy_goes_into_the_loss_or_the_rewards(gt, method, stops_gradient, weights):
    chosen = {"entropy_method": method, "stop_entropy_gradient": stops_gradient}
    core = gt.algos.VPG(*parts(gt), center_adv=False, policy_ent_coeff=0.1, **chosen).core
    assert (core.entropy_weight, core.entropy_reward_weight) == weights


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"entropy_method": "maximum"}, "entropy_method"),
        ({"entropy_method": "max", "stop_entropy_gradient": True}, "center_adv=False"),
        ({"policy_ent_coeff": 0.1}, "policy_ent_coeff"),
        ({"num_train_per_epoch": 0}, "num_train_per_epoch"),
    ],
)
def test_bad_arguments_are_refused_by_name(gt, arguments, named):
    with pytest.raises(ConfigError, match=named):
        gt.algos.PPO(*parts(gt), **arguments)


def test_what_would_have_no_effect_is_refused(gt):
    import torch

    spec, policy, value_function, sampler = parts(gt)
    wrapper = gt.optimizers.OptimizerWrapper(torch.optim.Adam, value_function)
    with pytest.raises(ConfigError, match=r"policy_optimizer.*another module"):
        gt.algos.VPG(spec, policy, value_function, sampler, policy_optimizer=wrapper)

    class Changed(gt.algos.PPO):
        def _compute_objective(self, advantages, obs, actions, rewards):
            return advantages

    with pytest.raises(ConfigError, match="_compute_objective"):
        Changed(spec, policy, value_function, sampler)


def test_a_resumed_run_equals_an_unbroken_one(gt, tmp_path):
    for name, n_epochs in (("whole", 3), ("part", 1)):
        set_seed(1)
        train(gt.algos.PPO(*parts(gt)), tmp_path / name, n_epochs)
    trainer = Trainer(config(tmp_path / "rest"))
    trainer.restore(tmp_path / "part")
    trainer.resume(3)
    whole, resumed = (rows(tmp_path / name)[-1] for name in ("whole", "rest"))
    for column in ("GaussianMLPPolicy/LossAfter", "GaussianMLPValueFunction/LossAfter"):
        assert resumed[column] == whole[column]
