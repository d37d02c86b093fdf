"""Actions with several parts, and action masks."""

import numpy as np
import pytest
from scipy import stats

from garage_lite import spaces
from garage_lite.core import ConfigError, tree
from tests.components.helpers import VECTOR, assert_close, build, inputs_of

STEER = spaces.Box(-1, 1, (2,))
ACTIONS = {
    "multi_discrete": spaces.MultiDiscrete([2, 3], start=[-1, 5]),
    "grid": spaces.MultiDiscrete([[2, 3], [4, 2]], dtype=np.int32),
    "multi_binary": spaces.MultiBinary([2, 3]),
    "tuple": spaces.Tuple([spaces.Discrete(3, start=1), STEER]),
    "nested": spaces.Dict(
        z=spaces.Box(0, 1, (), np.float64),
        a=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 2])]),
    ),
}


def masked(backend, actions, name="CategoricalMLPPolicy"):
    space = spaces.Dict(observation=VECTOR, action_mask=spaces.MultiBinary(actions.flat_dim))
    return build(backend, name, space, actions)


def observations_with(mask, n=200):
    vectors = np.random.default_rng(0).uniform(-1, 1, (n, 3)).astype(np.float32)
    return {"observation": vectors, "action_mask": np.tile(np.int8(mask), (n, 1))}


@pytest.mark.filterwarnings("ignore:.*Casting input x")  # Gymnasium, about a scalar action.
@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("space", ACTIONS.values(), ids=ACTIONS)
def test_actions_are_in_the_space_and_have_a_density(any_backend, space, deterministic):
    is_joint = isinstance(space, spaces.Tuple | spaces.Dict)
    name = "JointMLPPolicy" if is_joint else "CategoricalMLPPolicy"
    policy = build(any_backend, name, actions=space)
    [batch] = inputs_of(policy, 20)
    actions, _ = policy.get_actions(batch, deterministic)
    assert all(space.contains(action) for action in space.unbatch(actions))
    assert space.contains(policy.get_action(batch[0], deterministic)[0])
    log_probs = any_backend.numpy(policy(batch).log_prob(actions))
    assert log_probs.shape == (20,)
    assert np.isfinite(log_probs).all()


def test_a_joint_policy_gives_each_part_its_own_outputs(any_backend):
    arguments = {"actions": ACTIONS["tuple"], "output_w_init": "zeros", "init_std": 0.5}
    policy = build(any_backend, "JointMLPPolicy", **arguments)
    bias = np.float32([*np.log([0.2, 0.3, 0.5]), 0.1, -0.4])
    any_backend.assign(policy.named_variables()["output_bias"], bias)
    log_prob = policy(np.zeros((1, 3))).log_prob((np.array([2]), np.array([[1.5, 0.0]])))
    expected = np.log(0.3) + stats.norm.logpdf([1.5, 0], [0.1, -0.4], 0.5).sum()
    assert_close(any_backend.numpy(log_prob), [expected])
    gear, steer = policy.get_action(np.zeros(3), deterministic=True)[0]
    assert_close([gear, *steer], [3, 0.1, -0.4])


@pytest.mark.parametrize("name", ["CategoricalMLPPolicy", "CategoricalGRUPolicy"])
def test_an_illegal_action_has_probability_zero(any_backend, name):
    policy = masked(any_backend, spaces.Discrete(4, start=1), name)
    batch = observations_with([0, 1, 0, 1])
    for form in (batch, policy.observation_space.flatten_n(batch)):
        actions, info = policy.get_actions(form)
        assert set(actions) == {2, 4}
        assert not info["prob"][:, [0, 2]].any()
        assert set(policy.get_actions(form, deterministic=True)[0]) <= {2, 4}
        distribution = policy(any_backend.tensors(form))
        legal = any_backend.numpy(distribution.probs)[:, [1, 3]]
        assert_close(any_backend.numpy(distribution.entropy()), stats.entropy(legal, axis=1))


def test_a_mask_applies_at_each_step_of_a_sequence(any_backend):
    policy = masked(any_backend, spaces.Discrete(3), "CategoricalLSTMPolicy")
    batch = tree.index(observations_with([1, 1, 1], 3), None)
    batch["action_mask"][0] = np.eye(3)
    assert any_backend.numpy(policy(batch).probs)[0].tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(
    ("mask", "allowed"),
    [
        ([0, 1, 1, 0, 1], [{1}, {0, 2}]),
        ([0, 0, 1, 0, 1], [{0, 1}, {0, 2}]),
        ([0, 0, 0, 0, 0], [{0, 1}, {0, 1, 2}]),
    ],
)
def test_each_entry_has_its_own_mask_and_an_empty_one_allows_all(any_backend, mask, allowed):
    policy = masked(any_backend, spaces.MultiDiscrete([2, 3]))
    actions, _ = policy.get_actions(observations_with(mask))
    assert [set(column) for column in actions.T] == allowed


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("CategoricalMLPPolicy", spaces.Discrete(4)),
        ("CategoricalMLPPolicy", spaces.MultiBinary(3)),
        ("GaussianMLPPolicy", VECTOR),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(any_backend, name, actions):
    with pytest.raises(ConfigError, match="one entry for each choice"):
        build(any_backend, name, spaces.Dict(action_mask=spaces.MultiBinary(3)), actions)
