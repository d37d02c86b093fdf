"""`EpisodicPolicyGradient` and its solvers, on batches that are worked out by hand."""

import numpy as np
import pytest

from garage_lite.algos.on_policy.episodic import EpisodicPolicyGradient
from garage_lite.algos.on_policy.solvers import Descent, NaturalStep, QuasiNewton
from garage_lite.core import ConfigError, EpisodeBatch, StepType
from garage_lite.testing import Contract
from tests.algos.on_policy.helpers import SPEC, coin, identity_baseline, linear, make
from tests.components.helpers import class_of

SGD = {"kind": "sgd", "lr": 1.0}


class Watched(EpisodicPolicyGradient):
    def update(self, samples):
        self.samples = samples


def timed_out(*rewards, actions=None, seen=0.0):
    """Episodes that each end at a time limit. Every observation is `seen`."""
    lengths = np.array([len(each) for each in rewards])
    step_types = np.full(lengths.sum(), StepType.MID)
    step_types[lengths.cumsum() - 1] = StepType.TIMEOUT
    return EpisodeBatch(
        env_spec=SPEC,
        observations=np.full((lengths.sum(), 1), seen, np.float32),
        last_observations=np.full((len(lengths), 1), seen, np.float32),
        actions=np.zeros(lengths.sum(), int) if actions is None else np.array(actions),
        rewards=np.concatenate(rewards, dtype=float),
        step_types=step_types,
        lengths=lengths,
        env_infos={},
        agent_infos={},
    )


def learned(policy, episodes, baseline=None, **settings):
    algo = make(EpisodicPolicyGradient, policy, baseline, **settings)
    algo.learn_episodes(episodes)
    return algo, algo.take_metrics()


def probabilities(policy):
    logits = policy.backend.numpy(policy.named_variables()["output_bias"])
    return np.exp(logits) / np.exp(logits).sum()


def test_nothing_follows_a_time_limit_and_the_targets_ignore_lambda(backend):
    algo = make(Watched, coin(backend), identity_baseline(backend), discount=0.5, gae_lambda=0.5)
    algo.learn_episodes(timed_out([1, 4], [3], seen=2.0))
    # The TD errors are 1 + 1 - 2, 4 - 2 and 3 - 2.
    np.testing.assert_allclose(algo.samples.advantages, [0 + 0.25 * 2, 2, 1])
    np.testing.assert_allclose(algo.samples.returns, [3, 4, 3])


def test_advantages_are_centred_and_shifted_over_the_whole_batch(backend):
    algo = make(Watched, coin(backend), center_adv=True, positive_adv=True)
    algo.learn_episodes(timed_out([1], [5], [1], [5]))
    np.testing.assert_allclose(algo.samples.advantages, [0, 2, 0, 2], atol=1e-6)


def test_the_first_steps_fill_the_last_sequence_with_their_own_returns(backend):
    policy = class_of(backend, "CategoricalGRUPolicy")(SPEC, hidden_sizes=(), hidden_dim=2)
    algo = make(Watched, policy, discount=1.0, sequence_length=3)
    algo.learn_episodes(timed_out([1, 1, 1], [7]))
    np.testing.assert_allclose(algo.samples.returns, [[3, 2, 1], [7, 3, 2]])
    np.testing.assert_array_equal(algo.samples.starts, [[1, 0, 0], [1, 1, 0]])


def test_a_long_recurrence_and_its_gradient_for_any_number_of_rows(backend):
    """On TF this many steps are a loop in the graph."""
    b, decay = backend, backend.scalar(0.5)

    def last_state_and_slope(first, inputs):
        def last_state():
            return b.sum(b.recur(lambda state, x: decay() * state + x, first, inputs)[:, -1])

        return last_state(), b.gradients(last_state, list(b.weights(decay).values()))[0]

    inputs = np.zeros((1, 20, 1), np.float32)
    inputs[0, -4:, 0] = [8, 0, 1, 3]
    found = b.compile_any_rows(last_state_and_slope)(np.zeros((1, 1), np.float32), inputs)
    # With the decay d, the last state is 8 d³ + d + 3.
    np.testing.assert_allclose(b.arrays(found), [4.5, 7])


def test_a_gradient_step_and_its_measurements(backend):
    policy = coin(backend, (0.5, 0.5))
    solver = Descent(optimizer=SGD)
    _, metrics = learned(policy, timed_out([2]), objective="log_prob", solver=solver)
    # The logits move by 2 * (0.5, -0.5).
    p = 1 / (1 + np.exp(-2))
    np.testing.assert_allclose(probabilities(policy), [p, 1 - p], rtol=1e-5)
    expected = {
        "LossBefore": 2 * np.log(2),
        "LossAfter": -2 * np.log(p),
        "KLBefore": 0,
        "KLAfter": np.log(0.5) - np.log(p * (1 - p)) / 2,
        "EntropyAfter": -p * np.log(p) - (1 - p) * np.log(1 - p),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_the_tolerance_ends_the_passes_once_the_ratio_is_clipped(backend):
    solver = Descent(optimizer=SGD, n_passes=50, tolerance=1e-6)
    settings = {"objective": "clipped_ratio", "clip_range": 0.1, "solver": solver}
    algo, metrics = learned(coin(backend, (0.5, 0.5)), timed_out([2]), **settings)
    assert metrics["LossAfter"] == pytest.approx(-2 * 1.1)
    assert algo.optimizer.steps == 2


@pytest.mark.parametrize(
    ("size", "n_steps"), [({"minibatch_size": 2}, 4), ({"minibatch_episodes": 2}, 2), ({}, 1)]
)
def test_minibatches_count_steps_or_episodes(backend, size, n_steps):
    episodes = timed_out([1, 2, 3], [1, 2], [1, 2])
    algo, _ = learned(coin(backend), episodes, solver=Descent(n_passes=2, **size))
    assert algo.optimizer.steps == 2 * n_steps


@pytest.mark.parametrize(
    ("settings", "entropy"),
    [
        ({"sampled_entropy": True}, np.log(4)),
        ({"sampled_entropy": True, "softplus_entropy": True}, np.log(5)),
    ],
)
def test_the_kinds_of_entropy_reach_the_rewards_and_the_loss(backend, settings, entropy):
    weights = {"entropy_reward_weight": 2.0, "entropy_weight": 3.0}
    _, metrics = learned(coin(backend), timed_out([1]), **weights, **settings)
    assert metrics["LossBefore"] == pytest.approx(-(1 + 2 * entropy) - 3 * entropy)


def test_the_value_network_has_a_solver_and_a_loss_of_its_own(backend):
    baseline = linear(backend, "GaussianMLPBaseline", learn_std=False)
    solver = Descent(optimizer={"kind": "sgd", "lr": 0.5}, n_passes=2)
    _, metrics = learned(coin(backend), timed_out([4]), baseline, value_solver=solver)
    # Each step halves the error of 4, and the loss is error² / 2 plus a constant.
    assert metrics["ValueLossBefore"] - metrics["ValueLossAfter"] == pytest.approx(8 - 0.5)


def test_lbfgs_finds_the_weighted_frequencies_of_the_actions(backend):
    policy, episodes = coin(backend), timed_out([4], [1], actions=[0, 1])
    learned(policy, episodes, objective="log_prob", solver=QuasiNewton())
    np.testing.assert_allclose(probabilities(policy), [0.8, 0.2], atol=1e-3)


@pytest.mark.parametrize("solver", [NaturalStep(limit=0.02), QuasiNewton(max_divergence=0.02)])
def test_a_bounded_solver_uses_most_of_its_bound(backend, solver):
    _, metrics = learned(coin(backend), timed_out([4], [1], actions=[0, 1]), solver=solver)
    assert 0.01 < metrics["KLAfter"] <= 0.02
    assert metrics["LossAfter"] < metrics["LossBefore"]


def test_reps_weighs_the_steps_within_its_limit(backend):
    algo = make(Watched, coin(backend), objective="reps", weights_kl=0.1)
    algo.learn_episodes(timed_out([0], [1], [0], [1]))
    weights = algo.samples.advantages
    assert weights[1] > 1 > weights[0]
    assert np.mean(weights * np.log(weights) - weights + 1) == pytest.approx(0.1, rel=1e-3)


def test_an_unknown_objective_is_refused(backend):
    with pytest.raises(ConfigError, match="clipped_ratio"):
        make(EpisodicPolicyGradient, coin(backend), objective="clipped")


@pytest.mark.torch
@pytest.mark.parametrize("check", ["exact_resume", "pickling", "odd_spaces", "time_limits", "nan"])
def test_contract(check):
    """The other checks take longer, and meet only code that the other algorithms share."""
    from garage_lite.torch.baselines import GaussianMLPBaseline
    from garage_lite.torch.policies import CategoricalMLPPolicy

    def build(spec, backend):
        policy = CategoricalMLPPolicy(spec, hidden_sizes=(4,))
        baseline = GaussianMLPBaseline(spec, hidden_sizes=(4,))
        solver = Descent(n_passes=2, minibatch_size=16)
        return EpisodicPolicyGradient(spec, policy, baseline, solver=solver)

    Contract(build, bootstraps=False).check(check, "torch")
