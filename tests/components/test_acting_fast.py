"""Repeated acting takes short cuts, none of which may change an action."""

import copy
import pickle
import threading

import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import get_backend, tree
from garage_lite.sampler.actors import actor_for
from tests.components.helpers import POLICIES, assert_close, build, inputs_of, outputs, train

#: Enough for a policy to record its forward pass, and to go on with the recording.
N_CALLS = 70
CASES = [
    *((name, {}) for name in POLICIES if "MLP" in name or "Argmax" in name),
    ("CategoricalMLPPolicy", {"actions": spaces.Discrete(3, start=2)}),
    ("CategoricalMLPPolicy", {"actions": spaces.MultiDiscrete([[2, 3], [4, 2]])}),
    ("CategoricalMLPPolicy", {"actions": spaces.MultiBinary(3)}),
    ("CategoricalMLPPolicy", {"observations": spaces.Discrete(5, start=1)}),
    ("CategoricalMLPPolicy", {"observations": spaces.MultiDiscrete([3, 4])}),
    ("CategoricalMLPPolicy", {"observations": spaces.Image((3, 2, 1))}),
    ("CategoricalMLPPolicy", {"observations": spaces.Box(-9, 9, (), np.int32)}),
    ("GaussianMLPPolicy", {"observations": spaces.Box(-1, 1, (2, 2), np.float64)}),
    ("GaussianMLPPolicy", {"actions": spaces.Box(-1, 1, (2, 2)), "action_mean_limit": 0.2}),
    ("GaussianMLPPolicy", {"actions": spaces.Box(-1, 1, ()), "adaptive_std": True}),
    ("GaussianMLPPolicy", {"normalize_obs": True, "layer_normalization": True}),
    *(("GaussianMLPPolicy", {"hidden_nonlinearity": f}) for f in get_backend("np").activations),
    ("DiscreteQFArgmaxPolicy", {"dueling": True, "noisy": True, "n_atoms": 5}),
    ("DiscreteQFArgmaxPolicy", {"dueling": True, "n_quantiles": 3}),
]


def numpy_policy(name="GaussianMLPPolicy", **arguments):
    return build(get_backend("np"), name, **arguments)


def assert_acts_as_with_info(policy, n_rows=2, deterministic=False, n_calls=N_CALLS, seed=0):
    """A call that asks for the info always runs the policy's own code."""
    (observations,) = inputs_of(policy, n_rows * n_calls)
    found = []
    for with_info in (False, True):
        rng, options = np.random.default_rng(seed), {"deterministic": deterministic}
        batches = np.split(observations, n_calls)
        actions = [policy.act(each, rng, with_info=with_info, **options)[0] for each in batches]
        found.append([*tree.leaves(tree.stack(actions)), np.array(rng.random())])
    for fast, plain in zip(*found, strict=True):
        np.testing.assert_array_equal(fast, plain, strict=True)


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_repeated_acting_gives_the_same_bits_as_the_weights_change(name, arguments):
    policy = numpy_policy(name, **arguments)
    for n_rows, deterministic in [(1, False), (3, False), (3, True)]:
        assert_acts_as_with_info(policy, n_rows, deterministic)
    values = policy.get_param_values()
    policy.set_param_values(values + np.random.default_rng(0).normal(size=len(values)))
    policy.update_obs_statistics(*inputs_of(policy))
    assert_acts_as_with_info(policy, 3, n_calls=10)


def test_repeated_acting_runs_no_layers_python(monkeypatch):
    policy = numpy_policy()
    assert_acts_as_with_info(policy)
    monkeypatch.delattr(type(policy.backend), "linear")
    monkeypatch.delattr("garage_lite.core.framework.Framework.linear")
    assert policy.act(*inputs_of(policy, 2), np.random.default_rng(0))[0].shape == (2, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda policy: setattr(policy.qf, "output_kernel", -policy.qf.output_kernel),
        lambda policy: setattr(policy, "qf", numpy_policy("DiscreteMLPQFunction")),
        lambda policy: setattr(policy.qf, "forward", lambda x: np.tile(x, 2)[:, :4]),
    ],
)
def test_repeated_acting_follows_an_assigned_part(change):
    policy = numpy_policy("DiscreteQFArgmaxPolicy")
    assert_acts_as_with_info(policy)
    change(policy)
    assert_acts_as_with_info(policy)


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_policy_that_has_acted_uses_its_own_weights(copier):
    policy = numpy_policy()
    assert_acts_as_with_info(policy)
    other = copier(policy)
    other.set_param_values(-other.get_param_values())
    assert_acts_as_with_info(other)


def test_threads_that_share_a_policy_get_their_own_actions():
    policy, n_done = numpy_policy(hidden_sizes=(256, 256)), []

    def act(seed):
        assert_acts_as_with_info(policy, 32, n_calls=2 * N_CALLS, seed=seed)
        n_done.append(1)

    threads = [threading.Thread(target=act, args=(seed,)) for seed in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(n_done) == 2


def assert_samplers_act_as(policy):
    (observations,) = inputs_of(policy)
    actor = actor_for(policy, policy.env_spec)
    for _ in range(N_CALLS):
        actions, _ = actor.act(observations, np.random.default_rng(0), deterministic=True)
    own = policy.to_backend("np").act(observations, None, deterministic=True)[0]
    np.testing.assert_array_equal(actions, own)


def test_samplers_act_with_the_weights_of_the_last_update(backend):
    policy = build(backend, "GaussianMLPPolicy", normalize_obs=True)
    assert_samplers_act_as(policy)
    train(policy)
    policy.update_obs_statistics(*inputs_of(policy))
    assert_samplers_act_as(policy)


@pytest.mark.torch
def test_samplers_share_torchs_weights_and_follow_whatever_replaces_them():
    import torch

    policy = build(get_backend("torch"), "GaussianMLPPolicy", hidden_sizes=(3,))
    kernel = actor_for(policy, policy.env_spec).hidden_0_kernel
    assert np.shares_memory(kernel, policy.hidden_0_kernel.detach().numpy())

    def set_data(change):
        policy.hidden_0_kernel.data = change(policy.hidden_0_kernel.data)

    for change in [
        lambda: policy.hidden_0_kernel.data.mul_(2),
        lambda: set_data(torch.neg),
        lambda: set_data(torch.t),
        lambda: set_data(torch.Tensor.contiguous),
        lambda: setattr(policy, "output_bias", torch.nn.Parameter(torch.ones(2))),
        policy.share_memory,
        policy.double,
        policy.float,
    ]:
        change()
        assert_samplers_act_as(policy)
        policy.output_bias.data.add_(1)
        assert_samplers_act_as(policy)


@pytest.mark.torch
def test_weights_leave_a_gpu_in_one_copy_and_only_once_they_have_changed():
    from tests.devices.fake_gpu import fake_gpu

    def count_copies():
        gpu.copies.clear()
        actor_for(policy, policy.env_spec)
        return [each.direction for each in gpu.copies].count("to_host")

    with fake_gpu() as gpu:
        policy = build(get_backend("torch"), "GaussianMLPPolicy")
        assert_samplers_act_as(policy)
        policy.to(gpu.device)
        assert_samplers_act_as(policy)
        for change in (lambda: train(policy), lambda: policy.output_bias.data.add_(1)):
            change()
            assert [count_copies(), count_copies()] == [1, 0]
            assert_samplers_act_as(policy)
        train(policy.cpu())
        assert_samplers_act_as(policy)


def test_a_users_actor_keeps_weights_of_its_own(backend):
    policy = build(backend, "GaussianMLPPolicy")
    actor, before = policy.actor(), outputs(policy)
    train(policy)
    after = outputs(actor_for(policy, policy.env_spec))
    assert_close(outputs(actor), before)
    actor.set_param_values(0 * actor.get_param_values())
    assert_close(outputs(policy), after)
