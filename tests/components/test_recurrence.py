"""Recurrent policies and baselines, outside any algorithm."""

import numpy as np
import pytest
from scipy.special import expit

from garage_lite import EnvSpec, load_policy
from garage_lite.components import WithMemory
from garage_lite.core import ConfigError, get_backend
from garage_lite.core.backend import backend_module
from garage_lite.experiment import save_policy
from tests.components.helpers import (
    COPIERS,
    IMAGE,
    RECURRENT,
    assert_close,
    build,
    called,
    outputs,
    samples,
    weights,
)

POLICIES = [name for name in RECURRENT if name.endswith("Policy")]
BASELINES = [name for name in RECURRENT if name.endswith("Baseline")]
SEQUENCES = np.random.default_rng(0).uniform(-1, 1, (2, 6, 3)).astype(np.float32)


def bare_cell(backend, kind):
    """A policy whose features are its cell's output, and that cell's random weights."""
    policy = build(backend, f"Gaussian{kind}Policy", hidden_sizes=())
    policy.set_param_values(np.random.default_rng(1).normal(size=len(policy.get_param_values())))
    named = weights(policy)
    return policy, [named[f"cell_{name}"] for name in ("input_kernel", "state_kernel", "bias")]


def stepped(policy, sequence):
    """The info of each `get_action` in turn."""
    infos = [policy.get_action(observation)[1] for observation in sequence]
    return np.array([info.get("mean", info.get("prob")) for info in infos])


def whole(policy, inputs):
    info = policy.backend.arrays(policy.dist_info(policy.backend.tensors(inputs)))
    return info.get("mean", info.get("prob"))


def test_a_gru_follows_its_equations(any_backend):
    policy, parts = bare_cell(any_backend, "GRU")
    (wr, wz, wn), (ur, uz, un), (br, bz, bn) = (np.split(part, 3, -1) for part in parts)
    h, expected = np.zeros((2, 5)), []
    for x in SEQUENCES.swapaxes(0, 1):
        r, z = expit(x @ wr + h @ ur + br), expit(x @ wz + h @ uz + bz)
        h = (1 - z) * np.tanh(x @ wn + r * (h @ un) + bn) + z * h
        expected.append(h)
    assert_close(any_backend.numpy(policy.features(SEQUENCES)), np.stack(expected, 1))


def test_an_lstm_follows_its_equations(any_backend):
    policy, (w, u, bias) = bare_cell(any_backend, "LSTM")
    h, c, expected = np.zeros((2, 5)), np.zeros((2, 5)), []
    for x in SEQUENCES.swapaxes(0, 1):
        i, f, o, g = np.split(x @ w + h @ u + bias, 4, -1)
        c = expit(f) * c + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
        expected.append(h)
    assert_close(any_backend.numpy(policy.features(SEQUENCES)), np.stack(expected, 1))


@pytest.mark.torch
@pytest.mark.parametrize(("kind", "gate_order"), [("GRU", [0, 1, 2]), ("LSTM", [0, 1, 3, 2])])
def test_the_cells_agree_with_torchs_own(kind, gate_order):
    import torch

    policy, parts = bare_cell(get_backend("np"), kind)
    w, u, bias = (
        torch.tensor(np.hstack([np.split(part, len(gate_order), -1)[i] for i in gate_order]))
        for part in parts
    )
    reference = getattr(torch.nn, kind)(3, 5, batch_first=True)
    reference.load_state_dict(
        {"weight_ih_l0": w.T, "weight_hh_l0": u.T, "bias_ih_l0": bias, "bias_hh_l0": 0 * bias}
    )
    assert_close(policy.features(SEQUENCES), reference(torch.tensor(SEQUENCES))[0].detach())


@pytest.mark.parametrize("name", POLICIES)
def test_acting_step_by_step_equals_a_call_on_the_sequence(any_backend, name):
    policy = build(any_backend, name)
    for sequence, expected in zip(SEQUENCES, whole(policy, SEQUENCES), strict=True):
        policy.reset()
        assert_close(stepped(policy, sequence), expected)
    assert not np.allclose(stepped(policy, sequence), expected)


def test_a_cnn_may_be_recurrent(any_backend):
    policy = build(any_backend, "CategoricalCNNPolicy", recurrent="lstm", hidden_dim=4)
    frames = IMAGE.batch(samples(IMAGE, 3))
    assert_close(stepped(policy, frames), whole(policy, frames[None])[0])
    assert not np.allclose(whole(policy, frames)[1:], whole(policy, frames[None])[0, 1:])


def test_reset_clears_only_the_marked_envs(any_backend):
    policy = build(any_backend, "GaussianLSTMPolicy")
    policy.get_actions(SEQUENCES[:, 0])
    policy.reset([True, False])
    means = policy.get_actions(SEQUENCES[:, 1])[1]["mean"]
    assert_close(means, [whole(policy, SEQUENCES[:, 1])[0], whole(policy, SEQUENCES)[1, 1]])
    with pytest.raises(ValueError, match=r"remembers 2 episodes.*reset"):
        policy.get_action(SEQUENCES[0, 0])


def test_a_sequence_goes_on_from_a_memory_and_forgets_at_a_start(any_backend):
    policy = build(any_backend, "GaussianLSTMPolicy")
    memory = any_backend.numpy(policy.memories(SEQUENCES[:, :2]))[:, -1]
    starts = np.array([[False] * 4, [False, False, True, False]])
    means = whole(policy, WithMemory(SEQUENCES[:, 2:], memory, starts))
    unbroken = whole(policy, SEQUENCES)
    assert_close(means[0], unbroken[0, 2:])
    assert_close(means[1], [*unbroken[1, 2:4], *whole(policy, SEQUENCES[:, 4:])[1]])


@pytest.mark.parametrize("name", ["GaussianGRUPolicy", "GaussianLSTMPolicy"])
def test_gradients_reach_back_to_the_start_of_the_episode_and_no_further(backend, name):
    policy, observations = build(backend, name), backend.tensor(SEQUENCES)
    if backend.name == "torch":
        observations.requires_grad_()
    starts = np.arange(6) == np.array([[0], [3]])
    inputs = WithMemory(observations, np.zeros((2, policy.memory_size)), starts)
    [gradient] = backend.gradients(lambda: backend.sum(policy(inputs).mean[:, 4]), [observations])
    is_reached = backend.numpy(gradient).any(axis=-1)
    assert is_reached.astype(int).tolist() == [[1, 1, 1, 1, 1, 0], [0, 0, 0, 1, 1, 0]]


@pytest.mark.parametrize("name", ["CategoricalGRUPolicy", "GaussianLSTMPolicy"])
def test_a_loaded_policy_remembers_and_resets(any_backend, name, tmp_path):
    original = build(get_backend("np"), name)
    save_policy(original, tmp_path / "policy.safetensors")
    policy = load_policy(tmp_path / "policy.safetensors", any_backend.name)
    for sequence, expected in zip(SEQUENCES, whole(original, SEQUENCES), strict=True):
        assert_close(stepped(policy, sequence), expected)
        policy.reset()


def test_a_copy_in_mid_episode_has_a_memory_of_its_own(any_backend):
    policy = build(any_backend, "GaussianGRUPolicy")
    stepped(policy, SEQUENCES[0, :3])
    for one in (*(copier(policy) for copier in COPIERS.values()), policy):
        assert_close(stepped(one, SEQUENCES[0, 3:]), whole(policy, SEQUENCES)[0, 3:])


def test_inference_takes_sequences_of_changing_length(backend):
    policy = build(backend, "GaussianGRUPolicy")
    expected = backend.numpy(policy.memories(SEQUENCES))
    for length in (2, 3, 4):
        assert_close(policy.infer("memories", SEQUENCES[:, :length]), expected[:, :length])


@pytest.mark.tf
def test_tracing_with_unknown_time_is_a_clear_error():
    import tensorflow as tf

    policy = build(get_backend("tf"), "GaussianGRUPolicy")
    function = tf.function(lambda x: policy(x).mean)
    with pytest.raises(ValueError, match="fixed size for the time axis"):
        function.get_concrete_function(tf.TensorSpec((2, None, 3)))


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_predicts_a_long_path_as_one_sequence(backend, name):
    baseline, path = build(backend, name), np.random.default_rng(0).uniform(-1, 1, (21, 3))
    assert_close(outputs(baseline, path)[:, 0], called(baseline, path[None])[0])
    assert baseline.predict({"observations": path[:0]}).shape == (0,)


def test_a_baseline_learns_returns_that_need_a_memory(backend):
    baseline = build(backend, "GaussianGRUBaseline", lr=0.03, update_epochs=60, learn_std=False)
    paths = []
    for cue, length in ((-1, 5), (1, 9), (-1, 19), (1, 18)):
        observations = np.zeros((length, 3))
        observations[0] = cue
        paths.append({"observations": observations, "returns": np.full(length, 50 + 10.0 * cue)})
    baseline.fit(paths)
    for path in paths:
        np.testing.assert_allclose(baseline.predict(path), path["returns"], atol=4)


def test_a_baseline_on_a_recurrent_trunk_shares_its_memory(backend):
    policy = build(backend, "GaussianGRUPolicy")
    baseline = build(backend, "ContinuousMLPBaseline", trunk=policy, update_epochs=1)
    before = policy.get_param_values()
    baseline.fit([{"observations": SEQUENCES[0], "returns": np.arange(6)}])
    assert (policy.get_param_values() == before).all()
    assert_close(outputs(baseline, SEQUENCES[0])[:, 0], called(baseline, SEQUENCES)[0])
    with pytest.raises(ConfigError, match="cannot go with network or recurrent"):
        build(backend, "GaussianGRUBaseline", trunk=policy)


def test_an_unknown_cell_names_the_nearest(any_backend):
    with pytest.raises(ConfigError, match="Did you mean 'lstm'"):
        build(any_backend, "GaussianMLPPolicy", recurrent="lsmt")


def test_a_result_does_not_depend_on_the_batch_sizes_before_it(backend_name):
    """A resumed run has seen none."""
    rng = np.random.default_rng(0)
    cls = backend_module(backend_name, "baselines").GaussianLSTMBaseline
    used = cls(EnvSpec.from_sizes(3, 2), hidden_sizes=(8,), hidden_dim=4, normalize_obs=True)
    used.set_param_values(rng.normal(size=used.get_param_values().size))
    for n_rows in (3, 4, 40):
        inputs = WithMemory(*(rng.standard_normal((n_rows, n), np.float32) for n in (3, 8)))
        values = used.infer("value", inputs)
    np.testing.assert_array_equal(values, used.clone().infer("value", inputs))
