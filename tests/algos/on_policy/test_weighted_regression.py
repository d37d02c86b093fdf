"""The weights and the losses of ERWR and REPS, on hand-worked numbers."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from garage_lite import spaces
from garage_lite.algos import ERWR, REPS
from garage_lite.core import ConfigError, Linear, NonFiniteError, StepBatch
from garage_lite.np.baselines import LinearFeatureBaseline
from garage_lite.sampler import LocalSampler
from garage_lite.testing import NoiseEnv
from tests.algos.on_policy.helpers import SPEC, coin, episode, identity_baseline, learned, make
from tests.components.helpers import VECTOR, assert_close, build

ENTROPY = stats.entropy([0.25, 0.75])
#: That of the weights 1/2 and 3/2.
KL = 0.25 * np.log(0.5) + 0.75 * np.log(1.5)


def bandit(rewards, actions=None, observations=None):
    """Episodes of one step each."""
    zeros = [0] * len(rewards)
    columns = zip(rewards, actions or zeros, observations or zeros, strict=True)
    return StepBatch.side_by_side([episode([r], [a], [s, 9]) for r, a, s in columns])


def weights_of(algo, steps):
    return algo.prepare(steps).extras["weights"]


def chance_of_second(policy):
    return policy.get_action([0])[1]["prob"][1]


@pytest.mark.parametrize(
    ("cls", "settings", "weights"),
    [
        (ERWR, {"center_adv": False}, [0, 4]),
        (ERWR, {"center_adv": True}, [0, 2]),
        (REPS, {"max_kl": KL}, [0.5, 1.5]),
    ],
)
def test_the_losses_of_the_first_step(backend, cls, settings, weights):
    settings = {"entropy_weight": 0.1, "value_weight": 0.3, **settings}
    algo = make(cls, coin(backend), identity_baseline(backend), **settings)
    metrics = learned(algo, bandit([1, 5], [0, 1]))
    policy_loss = -np.mean(weights * np.log([0.25, 0.75]))
    assert_close([metrics["PolicyLoss"], metrics["ValueLoss"]], [policy_loss, (1 + 25) / 2])
    assert_close(metrics["Loss"], policy_loss - 0.1 * ENTROPY + 0.3 * 13)


@pytest.mark.parametrize(
    ("cls", "settings", "rewards"), [(ERWR, {}, [1, 2, 2, 3]), (REPS, {"max_kl": KL}, [1, 1, 5, 5])]
)
def test_the_policy_ends_at_each_actions_share_of_the_weight(backend, cls, settings, rewards):
    options = {"optimizer": "sgd", "lr": 1.0, "update_epochs": 40, **settings}
    algo = make(cls, coin(backend, (0.5, 0.5)), **options)
    algo.learn(bandit(rewards, [0, 0, 1, 1]))
    assert_close(chance_of_second(algo.policy), 3 / 4, 1e-4)


def test_erwr_shifts_by_the_least_advantage_of_the_whole_batch(backend):
    algo = make(ERWR, coin(backend), lr=0, minibatch_size=1)
    assert_close(learned(algo, bandit([-1, 2, 5]))["PolicyLoss"], -3 * np.log(0.25))


def test_a_subclass_of_erwr_chooses_the_weights(backend):
    class Exponential(ERWR):
        def regression_weights(self, batch):
            return self.backend.exp(batch.advantages)

    metrics = learned(make(Exponential, coin(backend)), bandit(np.log([2, 4])))
    assert_close(metrics["PolicyLoss"], -3 * np.log(0.25))


@pytest.mark.parametrize(("offset", "gap"), [(0, 1), (-1000, 50), (0, 1e-9)])
def test_reps_finds_the_temperature_at_which_the_kl_is_max_kl(backend, offset, gap):
    algo = make(REPS, coin(backend), max_kl=Linear(4 * KL))
    algo.run_progress = 0.75
    assert_close(weights_of(algo, bandit([offset, offset + gap])), [0.5, 1.5])
    metrics = algo.take_metrics()
    assert_close([metrics["WeightsKL"], metrics["Temperature"] / gap], [KL, 1 / np.log(3)])


def test_reps_gives_no_credit_for_starting_in_a_good_state(backend):
    steps = bandit([0, 1, 100, 101], observations=[0, 0, 1, 1])
    assert_close(weights_of(make(REPS, coin(backend), max_kl=KL), steps), [0.5, 1.5, 0.5, 1.5])


@pytest.mark.parametrize(
    ("ending", "weights"), [("terminal", [np.e, 1]), ("timeout", [1, 1]), ("unfinished", [1, 1])]
)
def test_reps_prefers_to_stay_alive_and_ignores_a_time_limit(backend, ending, weights):
    # The episode must still end once. The other step has (w log w - w + 1) / 2 = 0.5.
    algo = make(REPS, coin(backend), discount=1.0, max_kl=0.5)
    assert_close(weights_of(algo, episode([1, 1], ending=ending)), weights)


@pytest.mark.parametrize(
    ("max_kl", "rewards", "weights"),
    [(0, [0, 1], [1, 1]), (0.5, [0, 0], [1, 1]), (0.5, [3, 3], [1, 1]), (50, [0, 1], [0, 2])],
)
def test_reps_with_nothing_to_gain_or_no_limit_to_meet(backend, max_kl, rewards, weights):
    assert_close(weights_of(make(REPS, coin(backend), max_kl=max_kl), bandit(rewards)), weights)


def test_the_dual_gives_the_solution_of_the_primal_problem(backend):
    rng = np.random.default_rng(0)
    rewards, seen = rng.normal(size=20), rng.normal(size=21).astype(np.float32)
    # This baseline predicts the time, which no other feature knows.
    baseline = LinearFeatureBaseline(SPEC)
    baseline.set_param_values(100 * np.eye(6)[2])
    features = np.c_[np.ones(21), np.arange(21), seen, seen**2]
    features[-1] = 0
    changes = 0.9 * features[1:] - features[:-1]
    primal = optimize.minimize(
        lambda w: -np.mean(w * rewards),
        np.ones(20),
        method="SLSQP",
        bounds=[(1e-9, None)] * 20,
        constraints=[
            {"type": "eq", "fun": lambda w: (w - 1) @ changes},
            {"type": "ineq", "fun": lambda w: 0.2 - special.kl_div(w, 1).mean()},
        ],
        options={"ftol": 1e-12, "maxiter": 500},
    )
    algo = make(REPS, coin(backend), baseline, discount=0.9, max_kl=0.2)
    assert_close(weights_of(algo, episode(rewards, observations=seen)), primal.x, 1e-3)


def test_one_huge_reward_stays_within_the_limit(backend):
    rewards = np.append(1e6, np.zeros(1999))
    weights = weights_of(make(REPS, coin(backend)), episode(rewards, ending="timeout"))
    assert_close([weights.mean(), stats.entropy(weights, np.ones(2000))], [1, 0.5], 1e-4)


def test_reps_counts_the_entropy_as_reward(backend):
    class Surprised(REPS):
        def entropy_rewards(self, distribution, batch):
            return -batch.log_probs

    algo = make(Surprised, coin(backend), max_kl=KL, entropy_reward_weight=1.0)
    assert_close(weights_of(algo, bandit([0, 0], [0, 1])), [1.5, 0.5])


@pytest.mark.parametrize("cls", [ERWR, REPS])
def test_a_recurrent_policy_gets_each_weight_at_its_own_step(backend, cls):
    actions = spaces.Discrete(2)
    policy = build(backend, "CategoricalGRUPolicy", VECTOR, actions, output_w_init="zeros")
    with LocalSampler(NoiseEnv(VECTOR, actions), n_envs=3) as sampler:
        steps = sampler.obtain_steps(policy, 48)
    steps.rewards = steps.actions.astype(float)

    class Checked(cls):
        def policy_loss(self, distribution, batch):
            return self.backend.mean(batch.extras["weights"] * self.backend.to_float(batch.actions))

    algo = make(Checked, policy, sequence_length=4, discount=0, lr=0)
    by_steps = make(Checked, build(backend, "CategoricalMLPPolicy", VECTOR, actions), discount=0)
    assert_close(learned(algo, steps)["PolicyLoss"], learned(by_steps, steps)["PolicyLoss"])


def test_reps_names_features_that_it_cannot_use(backend):
    def weights_with(make_features):
        class Own(REPS):
            def features(self, observations):
                return make_features(len(observations))

        return weights_of(make(Own, coin(backend)), bandit([0, 1, 2]))

    with pytest.warns(UserWarning, match="as many independent features as steps"):
        assert_close(weights_with(np.eye), [1, 1, 1])
    with pytest.raises(ConfigError, match="a row for each of the 3"):
        weights_with(lambda n: np.ones((2, n)))
    with pytest.raises(NonFiniteError, match="features"):
        weights_with(lambda n: np.full((n, 1), np.nan))


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [(ERWR, "positive_adv", False), (REPS, "center_adv", True), (REPS, "positive_adv", True)],
)
def test_settings_that_cannot_hold_are_refused(backend, cls, name, value):
    with pytest.raises(ConfigError, match=name):
        make(cls, coin(backend), **{name: value})
    with pytest.raises(ConfigError, match=name):
        setattr(make(cls, coin(backend)), name, value)
