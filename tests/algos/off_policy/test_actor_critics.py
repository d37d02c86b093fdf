import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite import EnvSpec, spaces
from garage_lite.algos import DDPG, SAC, TD3
from garage_lite.core import ConfigError, set_seed, tree
from garage_lite.recipes import make_algorithm
from garage_lite.sampler import EpsilonGreedy, GaussianNoise, OrnsteinUhlenbeckNoise
from tests.algos.off_policy.helpers import (
    BOX_SPEC,
    CONTINUOUS,
    actor_critic,
    assign,
    linear,
    metrics_after,
)
from tests.replay_buffer.helpers import SCALAR, episode, steps_of

STEP = episode([1], actions=[[1.0]])
ACTS_A_HALF = {"bias": math.atanh(0.5)}
NARROW = {"init_std": 0.01}
NARROW_ENTROPY = math.log(0.01 * math.sqrt(2 * math.pi * math.e))


def test_one_step_of_ddpg(backend):
    """Q = s + 2a is 2, and its target 1 + 0.9 (1 + 1). Adam's first step moves weights by lr."""
    critics = [{"kernel": [[1], [2]]}]
    algo = actor_critic(backend, "DDPG", policy=ACTS_A_HALF, critics=critics, lr=0.1, tau=0.25)
    metrics = metrics_after(algo, STEP)
    assert (metrics["AverageQ"], metrics["CriticLoss"]) == pytest.approx((2, 0.8**2), rel=1e-5)
    assert metrics["PolicyLoss"] == pytest.approx(-(2.1 * 0.5 + 0.1), rel=1e-5)
    for network, expected in [
        (algo.qf, [1, 2.1, 0.1]),
        (algo.target_critics[0], [1, 2.025, 0.025]),
        (algo.policy, [0, ACTS_A_HALF["bias"] + 0.1]),
        (algo.target_policy, [0, ACTS_A_HALF["bias"] + 0.025]),
    ]:
        assert_allclose(network.get_param_values(), expected, atol=1e-5)


@pytest.mark.parametrize(("name", "loss"), [("DDPG", 4.6**2), ("TD3", 2 * 2.8**2)])
def test_targets_come_from_the_lagging_policy_and_the_lesser_lagging_critic(backend, name, loss):
    critics = [{"kernel": [[0], [8]]}, {"kernel": [[0], [4]]}]
    settings = {"target_noise_std": 0} if name == "TD3" else {}
    algo = actor_critic(backend, name, policy=ACTS_A_HALF, critics=critics, **settings)
    for network in (algo.policy, *algo.critics):
        assign(network, output_kernel=0, output_bias=0)
    assert metrics_after(algo, STEP)["CriticLoss"] == pytest.approx(loss, rel=1e-5)


def test_td3_moves_its_policy_and_targets_only_at_every_third_step(backend):
    critics = [{"kernel": 1}, {"kernel": 2}]
    algo = actor_critic(backend, "TD3", critics=critics, policy_delay=3, lr=0.01, tau=0.5)
    networks = [*algo.critics, algo.policy, algo.target_policy, *algo.target_critics]
    for step in range(1, 7):
        before = [network.get_param_values() for network in networks]
        algo.learn(STEP)
        moved = [(n.get_param_values() != b).any() for n, b in zip(networks, before, strict=True)]
        assert moved == [True] * 2 + [step % 3 == 0] * 4


def test_td3s_target_noise_is_independent_and_scaled_per_dimension(backend):
    """On equal rows, the target is the difference of two noises, each 0.2 of its bound."""
    spec = EnvSpec(SCALAR, spaces.Box([-1, -100], [1, 100]))
    settings = {"minibatch_size": 5000, "discount": 1, "target_noise_clip": 9, "policy_delay": 9}
    critics = [{"kernel": [[0], [1], [-0.01]]}] * 2
    algo = actor_critic(backend, "TD3", spec, critics=critics, **settings)
    for _ in range(3):
        loss = metrics_after(algo, episode([0], actions=[[0.0, 0.0]]))["CriticLoss"]
        assert loss / 2 == pytest.approx(2 * 0.2**2, rel=0.06)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_td3_clips_its_target_noise_and_then_the_action(backend, dtype):
    spec = EnvSpec(SCALAR, spaces.Box([-1, 0], [1, 200], dtype=dtype))
    algo = actor_critic(backend, "TD3", spec, policy={"bias": [math.atanh(0.8), 0]})
    inputs = backend.tensors((np.zeros((3, 1)), np.float32([[-1, 1], [-9, -9], [9, 9]])))
    actions = backend.numpy(algo.target_actions(*inputs))
    assert_allclose(actions, [[0.6, 120], [0.3, 50], [1, 150]], rtol=1e-5)


def test_sac_adds_the_entropy_to_the_lesser_value(backend):
    critics = [{"bias": 7}, {"bias": 4}]
    settings = {"temperature": 0.5, "minibatch_size": 10_000, "learn_temperature": False}
    algo = actor_critic(backend, "SAC", policy=NARROW, critics=critics, **settings)
    assign(algo.qf1, output_bias=-1)
    assign(algo.qf2, output_bias=0)
    metrics = metrics_after(algo, STEP)
    target = 1 + 0.9 * (4 + 0.5 * NARROW_ENTROPY)
    variance = (0.9 * 0.5) ** 2 / 2  # A normal's log-density has the variance 1/2.
    loss = (target + 1) ** 2 + target**2 + 2 * variance
    assert metrics["CriticLoss"] == pytest.approx(loss, rel=0.005)
    assert metrics["Entropy"] == pytest.approx(NARROW_ENTROPY, abs=0.02)
    assert metrics["PolicyLoss"] == pytest.approx(-(-1 + 0.5 * metrics["Entropy"]), rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "change"),
    [({}, 0.1), ({"target_entropy": -5}, -0.1), ({"learn_temperature": False}, 0)],
)
def test_sacs_temperature_rises_while_the_entropy_is_below_its_target(backend, settings, change):
    algo = actor_critic(backend, "SAC", policy=NARROW, temperature=2, lr=0.1, **settings)
    temperatures = [metrics_after(algo, STEP)["Temperature"] for _ in range(2)]
    assert temperatures == pytest.approx([2, 2 * math.exp(change)], rel=1e-5)


def trained(name, backend_name, low=-1.0, high=1.0):
    set_seed(1)
    spec, rng = EnvSpec(SCALAR, spaces.Box(low, high, (2,))), np.random.default_rng(0)
    config = {"hidden_sizes": (4,), "compile": False, "lr": 0.01, "tau": 0.3, "buffer_size": 20}
    config.update(min_buffer_size=8, minibatch_size=8, train_every=4, gradient_steps=3)
    algo = make_algorithm(name, spec, backend=backend_name, config=config)
    algo.learn(episode(rng.normal(size=16), actions=rng.uniform(low, high, (16, 2))))
    networks = [algo.policy, *algo.critics, *algo.target_critics]
    return np.hstack([*(n.get_param_values() for n in networks), *algo.take_metrics().values()])


def test_the_units_of_actions_change_nothing_in_sac(backend_name):
    lopsided = trained("sac", backend_name, 100.0, 300.0)
    assert_allclose(lopsided, trained("sac", backend_name), rtol=1e-4, atol=1e-4)


@pytest.mark.both
@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_tensorflow_graph_without_xla_keeps_the_order_of_updates(name):
    first = trained(name, "tf")
    assert_allclose(first, trained(name, "torch"), rtol=1e-4, atol=1e-4)
    assert_array_equal(first, trained(name, "tf"))


@pytest.mark.parametrize("name", CONTINUOUS)
def test_it_learns_from_pixels(backend_name, name):
    """The best action is 0.5 if the left half of the frame is white, and else -0.5."""
    space, rng = spaces.Image((2, 2, 1), image_format="NHWC"), np.random.default_rng(0)
    config = {"hidden_sizes": (16,), "filters": ((8, 2),), "padding": "VALID", "compile": False}
    config.update(lr=0.01, discount=0.0, minibatch_size=32, buffer_size=200, min_buffer_size=200)
    config.update({"temperature": 0.01} if name == "SAC" else {}, gradient_steps=150)
    spec = EnvSpec(space, BOX_SPEC.action_space)
    algo = make_algorithm(name, spec, backend=backend_name, config=config)
    frames, best = space.zeros(2), np.array([0.5, -0.5])
    frames[0, :, 0] = frames[1, :, 1] = 255
    shown, actions = rng.integers(2, size=201), rng.uniform(-1, 1, (200, 1))
    rewards = -np.abs(actions[:, 0] - best[shown[:-1]])
    algo.learn(steps_of(frames[shown[:-1]], actions, rewards, frames[shown[1:]]))
    assert_allclose(algo.policy.get_actions(frames, deterministic=True)[0][:, 0], best, atol=0.3)


def test_targets_take_over_the_observation_statistics(backend):
    normalizing = {"normalize_obs": True}
    algo = actor_critic(backend, "DDPG", policy=normalizing, critics=[normalizing])
    algo.learn(episode([0, 0, 0], first=4, actions=np.zeros((3, 1))))
    networks = [algo.policy, algo.qf, algo.target_policy, *algo.target_critics]
    means = backend.arrays([network.named_variables()["obs_mean"] for network in networks])
    assert_allclose(tree.concatenate(means), 5, rtol=1e-5)


def test_exploration_after_the_warm_up(backend):
    def exploration(name, **settings):
        algo = actor_critic(backend, name, min_buffer_size=0, **settings)
        return algo.exploration(0.5)

    gaussian = exploration("TD3", noise_std={"start": 0.4, "end": 0.2})
    assert (type(gaussian), gaussian.std) == (GaussianNoise, pytest.approx(0.3))
    assert isinstance(exploration("DDPG", noise="ou"), OrnsteinUhlenbeckNoise)
    assert exploration("DDPG", noise=(own := EpsilonGreedy(0.3))) is own
    assert exploration("SAC") is None


def test_wrong_parts_are_refused(backend):
    names = ["DeterministicMLPPolicy", "GaussianMLPPolicy", *["ContinuousMLPQFunction"] * 2]
    deterministic, gaussian, qf1, qf2 = (linear(backend, name, BOX_SPEC) for name in names)
    with pytest.raises(ConfigError, match="policy must be a tanh-Gaussian"):
        SAC(BOX_SPEC, gaussian, qf1, qf2)
    with pytest.raises(ConfigError, match="policy must be a deterministic"):
        DDPG(BOX_SPEC, gaussian, qf1)
    with pytest.raises(ConfigError, match="qf must be a continuous Q-function"):
        DDPG(BOX_SPEC, deterministic, gaussian)
    with pytest.raises(ConfigError, match="same one twice"):
        TD3(BOX_SPEC, deterministic, qf1, qf1)
    for noise in ("gausian", {"std": 0.1}):
        with pytest.raises(ConfigError, match="gaussian"):
            DDPG(BOX_SPEC, deterministic, qf1, noise=noise)


def test_unsuitable_bounds_are_refused(backend):
    with pytest.raises(ConfigError, match="bounded actions"):
        actor_critic(backend, "DDPG", EnvSpec(SCALAR, SCALAR), policy={"output_nonlinearity": None})
    with pytest.raises(ConfigError, match="equal bounds"):
        actor_critic(backend, "SAC", EnvSpec(SCALAR, spaces.Box([0, 1], [1, 1])))
