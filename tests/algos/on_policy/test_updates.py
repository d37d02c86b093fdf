"""Each algorithm's loss and step, on hand-worked numbers."""

import numpy as np
import pytest
from scipy import special, stats

from garage_lite import spaces
from garage_lite.algos import A2C, PPO, TRPO, VPG
from garage_lite.core import Linear
from garage_lite.experiment import LocalRunner
from garage_lite.sampler import LocalSampler
from garage_lite.testing import NoiseEnv
from tests.algos.on_policy.helpers import (
    ALGORITHMS,
    BOX_SPEC,
    SPEC,
    coin,
    episode,
    identity_baseline,
    learned,
    linear,
    make,
)
from tests.components.helpers import VECTOR, assert_close, build

LOG_PROBS = np.log([0.25, 0.75, 0.75])
ENTROPY = stats.entropy([0.25, 0.75])
ADVANTAGES = np.array([3.8696, 3.43, 1.5])


def known_metrics(backend, cls, **settings):
    algo = make(
        cls, coin(backend), identity_baseline(backend), discount=0.9, gae_lambda=0.8, **settings
    )
    return learned(algo, episode([1, 2, 3], [0, 1, 1], [0.5, 1, 1.5, 2]))


def chance_of_first(policy):
    return policy.get_action([0])[1]["prob"][0]


@pytest.mark.parametrize("cls", ALGORITHMS)
def test_the_losses_of_the_first_step(backend, cls):
    weights = {"value_weight": 0.3} if cls in (A2C, PPO) else {}
    metrics = known_metrics(backend, cls, entropy_weight=0.1, **weights)
    policy_loss = -np.mean(ADVANTAGES * (LOG_PROBS if cls in (VPG, A2C) else 1))
    value_loss = np.mean(ADVANTAGES**2)
    assert_close(metrics["ValueLoss"], value_loss)
    total = policy_loss - 0.1 * ENTROPY + weights.get("value_weight", 0) * value_loss
    assert_close(metrics["Loss"], total)
    returns = ADVANTAGES + np.array([0.5, 1, 1.5])
    assert_close(metrics["ExplainedVariance"], 1 - ADVANTAGES.var() / returns.var())
    if cls is not TRPO:
        assert_close([metrics["PolicyLoss"], metrics["Entropy"]], [policy_loss, ENTROPY])


@pytest.mark.parametrize("cls", ALGORITHMS)
@pytest.mark.parametrize(
    ("center_adv", "positive_adv", "advantages"),
    [(False, False, [1, 5]), (True, False, [-1, 1]), (False, True, [0, 4]), (True, True, [0, 2])],
)
def test_advantages_are_centred_and_then_shifted(
    backend, cls, center_adv, positive_adv, advantages
):
    algo = make(cls, coin(backend), discount=0, center_adv=center_adv, positive_adv=positive_adv)
    metrics = learned(algo, episode([1, 5], [0, 1]))
    factors = LOG_PROBS[:2] if cls in (VPG, A2C) else np.ones(2)
    assert_close(metrics["Loss"], -np.mean(factors * advantages))
    # The gradient by the two logits is (g, -g).
    g = np.mean(np.array([0.75, -0.25]) * advantages)
    assert_close(metrics["GradNorm"], abs(g) * np.sqrt(2))


def test_a_lone_advantage_is_not_centred_away(backend):
    algo = make(A2C, coin(backend), center_adv=True, discount=0, lr=0)
    for n in (3, 2):
        learned(algo, episode([1] * n))
    assert_close(learned(algo, episode([2]))["Loss"], -2 * np.log(0.25))


@pytest.mark.parametrize(("clip_range", "progress"), [(0.2, 0), (Linear(0.8), 0.75), (5.0, 0)])
def test_ppo_clips_the_ratio_of_its_second_step(backend, clip_range, progress):
    settings = {"lr": 0.5, "update_epochs": 2, "discount": 0, "clip_range": clip_range}
    algo = make(PPO, coin(backend, (0.5, 0.5)), **settings)
    metrics = learned(algo, episode([3, -1], [0, 1]), progress)
    # Adam's first step moves each logit by lr.
    ratios = special.softmax([0.5, -0.5]) / 0.5
    clipped = ratios if clip_range == 5.0 else [1.2, 0.8]
    assert_close(metrics["PolicyLoss"], np.mean([-1, -np.mean(np.array([3, -1]) * clipped)]), 1e-4)
    assert_close(metrics["ApproxKL"], np.mean(ratios - 1 - np.log(ratios)) / 2, 1e-4)


def test_ppo_takes_a_step_for_each_minibatch_of_each_pass(backend):
    algo = make(PPO, coin(backend), lr=0, discount=0, minibatch_size=4, update_epochs=3)
    assert_close(learned(algo, episode(2.0 ** np.arange(8)))["PolicyLoss"], -255 / 8)
    assert algo.optimizer.steps == 6


@pytest.mark.parametrize("cls", [VPG, A2C, PPO])
def test_the_step_goes_uphill_by_the_scheduled_rate(backend, cls):
    algo = make(cls, coin(backend, (0.5, 0.5)), lr=Linear(0.4))
    algo.learn(episode([1]), progress=0.75)
    assert_close(chance_of_first(algo.policy), special.expit(2 * 0.1))


@pytest.mark.parametrize("cls", [VPG, TRPO])
def test_the_baseline_has_its_own_schedule(backend, cls):
    algo = make(cls, coin(backend), identity_baseline(backend), value_lr=Linear(0.4))
    algo.learn(episode([1]), progress=0.75)
    assert_close(algo.baseline.predict({"observations": [[0]]}), [0.1])


@pytest.mark.parametrize("cls", ALGORITHMS)
def test_it_learns_from_the_action_before_clipping(backend, cls):
    algo = make(cls, linear(backend, "GaussianMLPPolicy", BOX_SPEC))
    # The log-density's slopes by the mean and the log std are a and a² - 1.
    assert_close(learned(algo, episode([1], [[3.0]]))["GradNorm"], np.hypot(3, 8))


@pytest.mark.parametrize("cls", ALGORITHMS)
def test_a_changed_setting_reaches_the_compiled_update(backend, cls):
    still = {"max_kl": 0} if cls is TRPO else {"lr": 0}
    # torch's compiler is slow, so the others are replayed. TensorFlow traces them even without XLA.
    on_torch = True if cls is A2C else None
    algo = make(cls, coin(backend), compile=backend.name == "torch" and on_torch, **still)
    before = [learned(algo, episode([1, 2]))["Loss"] for _ in range(5)][-1]
    algo.entropy_weight = 2.0
    assert_close(learned(algo, episode([1, 2]))["Loss"], before - 2 * ENTROPY)


@pytest.mark.parametrize("cls", [VPG, A2C, PPO])
def test_a_changed_gradient_limit_reaches_the_optimizer(backend, cls):
    algo = make(cls, coin(backend), lr=0)
    algo.learn(episode([0]))
    algo.max_grad_norm = 0.01
    algo.learn(episode([1]))
    moments = algo.optimizer.get_state()["first_moments"]["0.output_bias"]
    assert_close(np.linalg.norm(moments) / (1 - algo.optimizer.beta1), 0.01)


def test_a2c_updates_after_n_steps_of_each_env(backend):
    algo, runner = make(A2C, coin(backend), n_steps=3), LocalRunner(console=False)
    runner.setup(algo, NoiseEnv(SPEC.observation_space, SPEC.action_space), n_envs=2)
    runner.train(n_epochs=2, batch_size=15)
    assert (runner.total_env_steps, algo.optimizer.steps) == (30, 5)


def test_trpo_takes_the_natural_gradient_to_the_scheduled_limit(backend):
    policy = linear(backend, "GaussianMLPPolicy", BOX_SPEC, init_std=2.0, learn_std=False)
    algo = make(TRPO, policy, max_kl=Linear(0.04), cg_damping=1e-3, discount=0)
    metrics = learned(algo, episode([1, 1], [[1.0], [0.0]], [0, 1, 0]), progress=0.5)
    # Only the mean at 0 should move, and by d where the mean KL, d² / (2 σ²) / 2, is 0.02.
    means = policy.get_actions([[0], [1]])[1]["mean"][:, 0]
    assert_close(means, [np.sqrt(0.32), 0], 0.02)
    assert 0.019 < metrics["KL"] <= 0.02


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("GaussianMLPPolicy", None),
        ("CategoricalMLPPolicy", spaces.MultiDiscrete([2, 3])),
        ("CategoricalMLPPolicy", spaces.MultiBinary(2)),
        ("JointMLPPolicy", None),
    ],
)
def test_trpo_keeps_the_true_divergence_within_the_limit(backend, name, actions):
    policy = build(backend, name, actions=actions)
    with LocalSampler(NoiseEnv(VECTOR, policy.action_space)) as sampler:
        steps = sampler.obtain_steps(policy, 32)
    before = policy.to_backend("np")
    metrics = learned(make(TRPO, policy, max_kl=0.05), steps)
    observations = steps.observations[:, 0]
    divergence = before(observations).kl(policy.to_backend("np")(observations)).mean()
    assert_close(metrics["KL"], divergence)
    assert 0.01 < divergence <= 0.05
    assert metrics["Improvement"] > 0


@pytest.mark.parametrize("cls", [VPG, A2C, PPO])
def test_every_part_of_a_joint_action_is_learned(backend, cls):
    actions = spaces.Dict(
        z=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]), a=VECTOR
    )
    policy = build(backend, "JointMLPPolicy", actions=actions)
    with LocalSampler(NoiseEnv(VECTOR, actions), n_envs=2) as sampler:
        steps = sampler.obtain_steps(policy, 32)
    before = policy.get_param_values()
    make(cls, policy).learn(steps)
    assert (policy.get_param_values() != before).all()
