"""What the shared loop makes of a batch."""

import numpy as np
import pytest

from garage_lite import EnvSpec, spaces
from garage_lite.algos import A2C, PPO, TRPO, VPG
from garage_lite.core import ConfigError, StepBatch, get_backend, set_seed, tree
from garage_lite.np.baselines import LinearFeatureBaseline, ZeroBaseline
from garage_lite.sampler import LocalSampler
from garage_lite.testing import NoiseEnv
from tests.algos.on_policy.helpers import (
    ALGORITHMS,
    SPEC,
    Watching,
    coin,
    episode,
    identity_baseline,
    learned,
    make,
)
from tests.components.helpers import IMAGE, assert_close, build, class_of

GAE = {"discount": 0.9, "gae_lambda": 0.8}
KNOWN = {
    "terminal": [3.8696, 3.43, 1.5],
    "timeout": [4.80272, 4.726, 3.3],
    "unfinished": [4.80272, 4.726, 3.3],
}


class UsersBaseline:
    """Its attributes are named like those of a value network, but mean something else."""

    trunk, memory_size = "its own", 100

    def predict(self, path):
        return [float(observation[0]) for observation in path["observations"]]

    def fit(self, paths):
        self.paths = paths


def linear_features(backend):
    baseline = LinearFeatureBaseline(SPEC)
    baseline.set_param_values(np.eye(6)[0])
    return baseline


BASELINES = {
    "network": identity_baseline,
    "linear": linear_features,
    "users": lambda backend: UsersBaseline(),
}


def known_episode(ending):
    return episode([1, 2, 3], observations=[0.5, 1, 1.5, 2], ending=ending)


@pytest.mark.parametrize("baseline", BASELINES)
def test_the_known_advantages_for_each_way_that_a_fragment_ends(backend, baseline):
    algo = make(Watching, coin(backend), BASELINES[baseline](backend), **GAE)
    algo.learn(StepBatch.side_by_side([known_episode(ending) for ending in KNOWN]))
    expected = np.array(list(KNOWN.values())).T
    assert_close(algo.samples.advantages, expected.ravel())
    assert_close(algo.samples.returns, (expected + np.c_[[0.5, 1, 1.5]]).ravel())


@pytest.mark.parametrize("baseline", BASELINES)
def test_a_time_limit_in_mid_fragment_bootstraps_from_the_final_observation(backend, baseline):
    steps = episode([1, 1], observations=[0, 77, 0], ending="terminal")
    steps.timeouts[0], steps.timesteps[1] = True, 0
    steps.final_observations = np.float32([[10], [10]])
    algo = make(Watching, coin(backend), BASELINES[baseline](backend), **GAE)
    algo.learn(steps)
    assert_close(algo.samples.returns, [10, 1])


def test_a_zero_baseline_gives_discounted_returns(backend):
    algo = make(Watching, coin(backend), ZeroBaseline(SPEC), discount=0.9, gae_lambda=1.0)
    algo.learn(known_episode("timeout"))
    assert_close(algo.samples.advantages, [5.23, 4.7, 3])


def test_the_linear_baseline_knows_the_time_of_a_later_fragment(backend):
    baseline = LinearFeatureBaseline(SPEC)
    baseline.set_param_values(100 * np.eye(6)[2])
    algo = make(Watching, coin(backend), baseline, discount=1.0, gae_lambda=0.0)
    algo.learn(episode([0, 0], ending="unfinished", first_timestep=40))
    assert_close(algo.samples.returns, [41, 42])


@pytest.mark.parametrize("cls", ALGORITHMS)
def test_a_users_baseline_is_fitted_on_the_returns(backend, cls):
    algo = make(cls, coin(backend), UsersBaseline(), **GAE)
    algo.learn(StepBatch.side_by_side([known_episode("terminal"), known_episode("timeout")]))
    for path, ending in zip(algo.baseline.paths, ["terminal", "timeout"], strict=True):
        assert_close(path["observations"][:, 0], [0.5, 1, 1.5])
        assert_close(path["returns"] - [0.5, 1, 1.5], KNOWN[ending])


def test_a_baseline_that_predicts_too_few_values_is_named(backend):
    baseline = UsersBaseline()
    baseline.predict = lambda path: [0.0, 0.0]
    with pytest.raises(ConfigError, match=r"UsersBaseline.predict gave 2 values for 4"):
        make(Watching, coin(backend), baseline).learn(known_episode("terminal"))


def test_rewards_are_divided_by_the_spread_of_all_discounted_returns_so_far(backend):
    algo = make(Watching, coin(backend), normalize_rewards=True, gae_lambda=0.0)
    algo.discount = 0.5
    algo.learn(episode([2, 4], ending="unfinished"))
    assert_close(algo.samples.advantages, np.array([2, 4]) / np.std([2, 5]))
    algo.learn(episode([6], ending="unfinished", first_timestep=2))
    algo.learn(episode([1]))  # The episode before it was abandoned.
    assert_close(algo.samples.advantages, [1 / np.std([2, 5, 8.5, 1])])


def test_observation_statistics_move_only_after_the_update(backend):
    policy = coin(backend, kernel=[0, 1], normalize_obs=True)
    baseline = identity_baseline(backend, normalize_obs=True)
    algo = make(Watching, policy, baseline, discount=0.0)
    algo.learn(episode([0, 0], observations=[2, 6, 9]))
    assert_close(algo.samples.advantages, [-2, -6])
    assert_close(algo.samples.log_probs, -np.log(1 + 3 * np.exp([2, 6])))
    assert_close(baseline.predict({"observations": [[2], [6]]}), [-1, 1])
    assert_close(policy.get_action([4])[1]["prob"], [0.25, 0.75])


@pytest.mark.parametrize("cls", ALGORITHMS)
def test_pixels_are_divided_by_255_once(backend, cls):
    with LocalSampler(NoiseEnv(IMAGE, spaces.Discrete(4)), n_envs=2) as sampler:
        steps = sampler.obtain_steps(build(get_backend("np"), "CategoricalCNNPolicy"), 16)
    assert steps.observations.dtype == np.uint8
    scaled = {key: value / 255 for key, value in steps.arguments().items() if "observ" in key}
    metrics = []
    for space, changes in ((IMAGE, {}), (spaces.Box(0, 1, IMAGE.shape), scaled)):
        set_seed(0)
        policy = build(backend, "CategoricalCNNPolicy", space)
        baseline = build(backend, "GaussianCNNBaseline", space, policy.action_space)
        metrics.append(
            learned(make(cls, policy, baseline), StepBatch(**steps.arguments() | changes))
        )
    tree.map_leaves(lambda a, b: assert_close(a, b, 1e-3), *metrics)


@pytest.mark.parametrize("cls", [A2C, PPO])
def test_the_value_loss_moves_a_shared_trunk_by_one_step(backend, cls):
    policy = build(backend, "CategoricalCNNPolicy", output_w_init="zeros")
    baseline = class_of(backend, "GaussianCNNBaseline")(policy.env_spec, trunk=policy)
    with LocalSampler(NoiseEnv(IMAGE, policy.action_space)) as sampler:
        steps = sampler.obtain_steps(policy, 8)
    before = policy.get_state()["variables"]["conv_0_kernel"]
    make(cls, policy, baseline, lr=0.01).learn(steps)
    # A zero output layer passes on no policy gradient. Adam's first step is as long as lr.
    assert_close(abs(policy.get_state()["variables"]["conv_0_kernel"] - before).max(), 0.01, 1e-4)


@pytest.mark.parametrize("cls", [VPG, TRPO])
def test_separate_fitting_refuses_a_shared_trunk(backend, cls):
    policy = coin(backend)
    with pytest.raises(ConfigError, match=r"cannot share a trunk.*PPO"):
        make(cls, policy, class_of(backend, "GaussianMLPBaseline")(SPEC, trunk=policy))


@pytest.mark.parametrize("cls", ALGORITHMS)
def test_wrong_parts_are_named(backend, cls):
    deterministic = build(backend, "DeterministicMLPPolicy")
    greedy = build(backend, "DiscreteQFArgmaxPolicy")
    other = EnvSpec(SPEC.observation_space, spaces.Discrete(3))
    for parts, message in [
        ((deterministic.env_spec, deterministic, UsersBaseline()), "needs a stochastic policy"),
        ((greedy.env_spec, greedy, UsersBaseline()), "needs a stochastic policy"),
        ((SPEC, identity_baseline(backend), coin(backend)), "policy must be a policy"),
        ((SPEC, coin(backend), None), "baseline needs fit and predict"),
        ((SPEC, coin(backend), ZeroBaseline(other)), "baseline was built for"),
        ((other, coin(backend), UsersBaseline()), "policy was built for"),
    ]:
        with pytest.raises(ConfigError, match=message):
            cls(*parts)


@pytest.mark.parametrize("cls", ALGORITHMS)
def test_a_numpy_policy_cannot_learn(cls):
    with pytest.raises(ConfigError, match="only acts"):
        make(cls, coin(get_backend("np"))).learn(episode([1, 2]))


@pytest.mark.both
@pytest.mark.parametrize("cls", ALGORITHMS)
def test_two_back_ends_are_refused(cls):
    with pytest.raises(ConfigError, match=r"policy uses torch.*baseline uses tf"):
        cls(SPEC, coin(get_backend("torch")), identity_baseline(get_backend("tf")))
