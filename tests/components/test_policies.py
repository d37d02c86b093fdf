import math

import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError, set_seed, tree
from tests.components.helpers import (
    POLICIES,
    assert_close,
    build,
    class_of,
    inputs_of,
    outputs,
    spec_for,
    train,
    users_code,
)

DISCRETE = [name for name in POLICIES if name.startswith(("Categorical", "Discrete"))]
JOINT = [name for name in POLICIES if name.startswith("Joint")]
CONTINUOUS = [name for name in POLICIES if name not in DISCRETE + JOINT]
ONES = {"hidden_w_init": "ones", "hidden_b_init": "zeros", "output_w_init": "ones"}


@pytest.mark.parametrize("name", POLICIES)
def test_the_three_ways_to_get_the_info_agree(any_backend, name):
    policy = build(any_backend, name)
    [batch] = inputs_of(policy, 1)
    action, info = policy.get_action(batch[0])
    assert policy.action_space.contains(action)
    keys = {"prob"} if name in DISCRETE else {"mean", "log_std"}
    if name in JOINT:
        keys = {"gear/prob", "steer/mean", "steer/log_std"}
    assert info.keys() == ({"mean"} if name.startswith("Deterministic") else keys)
    policy.reset()
    differentiable = any_backend.arrays(policy.dist_info(any_backend.tensor(batch)))
    for other in (policy.get_actions(batch)[1], differentiable):
        assert other.keys() == info.keys()
        for key, value in info.items():
            assert other[key].shape == (1, *value.shape)
            assert_close(other[key][0], value)


@pytest.mark.parametrize("name", DISCRETE + CONTINUOUS)
def test_a_call_gives_a_distribution(any_backend, name):
    policy = build(any_backend, name)
    distribution = policy(*any_backend.tensors(inputs_of(policy)))
    if name in DISCRETE:
        probs = any_backend.numpy(distribution.probs)
        assert_close(probs.sum(1), np.ones(4))
        assert_close(any_backend.numpy(any_backend.softmax(distribution.logits)), probs)
    else:
        assert tuple(distribution.mean.shape) == tuple(distribution.std.shape) == (4, 2)


def test_dist_info_is_differentiable(backend):
    policy = build(backend, "GaussianMLPPolicy")
    [batch] = backend.tensors(inputs_of(policy))
    variables = [policy.named_variables()[name] for name in ("output_bias", "log_std")]
    gradients = backend.gradients(
        lambda: sum(map(backend.sum, policy.dist_info(batch).values())), variables
    )
    assert_close(backend.arrays(gradients), np.full((2, 2), 4))


def test_discrete_cnn_policy_gives_an_array_of_length_one(any_backend):
    policy = build(any_backend, "DiscreteCNNPolicy")
    [batch] = inputs_of(policy)
    assert policy.get_action(batch[0])[0].shape == (1,)
    assert policy.get_actions(batch)[0].shape == (4,)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_actions_count_from_start(any_backend, name):
    policy = build(any_backend, name, actions=spaces.Discrete(3, start=1))
    [batch] = inputs_of(policy, 100)
    assert set(policy.get_actions(batch)[0]) <= {1, 2, 3}
    best, info = policy.get_actions(batch, deterministic=True)
    assert best.tolist() == (info["prob"].argmax(1) + 1).tolist()


def test_categories_are_drawn_with_the_reported_probabilities(any_backend):
    policy = build(any_backend, "CategoricalMLPPolicy")
    actions, info = policy.get_actions(np.ones((4000, 3)))
    assert_close(np.bincount(actions) / 4000, info["prob"][0], 0.03)


def test_gaussian_actions_have_the_reported_mean_and_std(any_backend):
    unbounded = spaces.Box(-np.inf, np.inf, (2,))
    arguments = {"hidden_sizes": (2, 4), "hidden_nonlinearity": None, "init_std": 2.0, **ONES}
    policy = build(any_backend, "GaussianMLPPolicy", actions=unbounded, **arguments)
    actions, info = policy.get_actions(np.ones((4000, 3)))
    assert_close(info["mean"], 3 * 2 * 4)
    assert_close(info["log_std"], math.log(2))
    np.testing.assert_allclose([actions.mean(0), actions.std(0)], [[24, 24], [2, 2]], atol=0.15)


@pytest.mark.parametrize("adaptive_std", [False, True])
@pytest.mark.parametrize(("limits", "std"), [({"min_std": 10}, 10), ({"max_std": 0.01}, 0.01)])
def test_the_std_keeps_its_limits(any_backend, limits, std, adaptive_std):
    policy = build(any_backend, "GaussianMLPPolicy", adaptive_std=adaptive_std, **limits)
    assert_close(policy.get_action(np.ones(3))[1]["log_std"], math.log(std))


@pytest.mark.parametrize("name", ["GaussianMLPPolicy", "TanhGaussianMLPPolicy"])
@pytest.mark.parametrize("learn_std", [False, True])
def test_learn_std(backend, name, learn_std):
    policy = build(backend, name, init_std=0.5, learn_std=learn_std)
    batch = backend.tensor(np.zeros((1, 3)))
    before = policy.get_action(np.zeros(3))[1]["log_std"]
    backend.optimizer(policy).minimize(lambda: backend.sum(policy(batch).log_std))
    after = policy.get_action(np.zeros(3))[1]["log_std"]
    assert (after < before).all() if learn_std else np.allclose(after, math.log(0.5))


@pytest.mark.parametrize("name", ["TanhGaussianMLPPolicy", "DeterministicMLPPolicy"])
def test_squashed_actions_fill_asymmetric_bounds(any_backend, name):
    box = spaces.Box([10, -3], [20, -1])
    policy = build(any_backend, name, actions=box, hidden_sizes=(), output_w_init="ones")
    actions = policy.get_actions(np.outer([0, 9, -9], np.ones(3)), deterministic=True)[0]
    assert_close(actions, [[15, -2], [20, -1], [10, -3]])


def test_get_action_clips_and_act_does_not(any_backend):
    arguments = {"hidden_sizes": (), "output_w_init": "ones"}
    policy = build(any_backend, "GaussianMLPPolicy", actions=spaces.Box(-1, 1, (1,)), **arguments)
    assert policy.get_action(np.ones(3), deterministic=True)[0] == 1
    assert policy.act(np.ones((1, 3)), np.random.default_rng(0), deterministic=True)[0] == 3


@pytest.mark.parametrize("name", [name for name in CONTINUOUS if "MLP" in name])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_actions_have_the_shape_and_dtype_of_their_space(any_backend, name, shape):
    box = spaces.Box(0.1, 0.7, shape, np.float64)
    policy = build(any_backend, name, actions=box)
    action = policy.get_action(np.ones(3))[0]
    assert (action.shape, action.dtype) == (shape, np.float64)
    assert box.contains(np.asarray(action))


def test_the_seed_fixes_weights_and_actions(any_backend):
    def actions(seed):
        set_seed(seed)
        return build(any_backend, "GaussianMLPPolicy").get_actions(np.ones((5, 3)))[0].tolist()

    assert actions(1) == actions(1) != actions(2)


def test_changing_the_info_does_not_change_the_policy(any_backend):
    policy = build(any_backend, "GaussianMLPPolicy")
    policy.get_action(np.ones(3))[1]["log_std"][...] = 7
    assert_close(policy.get_action(np.ones(3))[1]["log_std"], 0)


@pytest.mark.parametrize("name", POLICIES)
def test_the_actor_follows_the_weights_and_is_numpy_for_an_mlp(backend, name):
    policy = build(backend, name, normalize_obs=True, layer_normalization=True)
    policy.actor()
    train(policy)
    [batch] = inputs_of(policy)
    policy.update_obs_statistics(batch)
    actor = policy.actor()
    assert actor is policy if "CNN" in name else actor.backend.name == "np"
    assert_close(outputs(actor), outputs(policy))
    actions = [
        one.act(batch, np.random.default_rng(0), memory=np.zeros((4, one.memory_size)))[0]
        for one in (actor, policy)
    ]
    tree.map_leaves(assert_close, *actions)


def test_code_with_no_numpy_twin_acts_by_itself(backend):
    users = users_code(backend)
    for policy in (
        build(backend, "GaussianMLPPolicy", hidden_nonlinearity=users.sine),
        build(backend, "DiscreteQFArgmaxPolicy", network=users.Plain()),
        users.ShiftedPolicy(spec_for("GaussianMLPPolicy"), 4),
    ):
        assert policy.actor() is policy


def test_an_argmax_policy_shares_its_q_functions_weights(any_backend):
    policy = build(any_backend, "DiscreteQFArgmaxPolicy")
    any_backend.assign(policy.qf.named_variables()["output_bias"], np.float32([0, 0, 99, 0]))
    assert policy.get_action(np.ones(3))[0] == 2


@pytest.mark.parametrize("name", POLICIES)
def test_the_wrong_kind_of_actions_is_refused(any_backend, name):
    wrong = spaces.Box(-1, 1, (2,)) if name in DISCRETE else spaces.Discrete(2)
    with pytest.raises(ConfigError, match=r"needs (Discrete|Box|Tuple).* actions"):
        build(any_backend, name, actions=wrong)


@pytest.mark.parametrize("name", ["TanhGaussianMLPPolicy", "DeterministicMLPPolicy"])
def test_squashing_needs_bounds(any_backend, name):
    with pytest.raises(ConfigError, match="Bound the actions"):
        build(any_backend, name, actions=spaces.Box(0, np.inf, (2,)))


def test_an_argmax_policy_checks_its_q_function(any_backend):
    cls, spec = class_of(any_backend, "DiscreteQFArgmaxPolicy"), spec_for("Discrete")
    with pytest.raises(ConfigError, match="qf must be a Discrete"):
        cls(spec, build(any_backend, "ContinuousMLPQFunction"))
    with pytest.raises(ConfigError, match="same env's spec"):
        cls(spec, build(any_backend, "DiscreteMLPQFunction", actions=spaces.Discrete(9)))
