"""The gradient of a `log_std` that is clipped."""

import math

import numpy as np
import pytest

from garage_lite.core import get_backend
from tests.components.helpers import assert_close, build, inputs_of

LIMITS = {"min_std": math.exp(-1), "max_std": math.exp(1)}


def policy_at(backend, log_std, **arguments):
    policy = build(backend, "GaussianMLPPolicy", **LIMITS, **arguments)
    backend.assign(policy.log_std, np.float32(log_std))
    if policy.adaptive_std:
        backend.assign(policy.log_std_kernel, np.zeros((5, 2), np.float32))
    inputs = backend.tensors(inputs_of(policy, 1))
    return policy, lambda: backend.reshape(policy(*inputs).parameters["log_std"], (2,))


@pytest.mark.parametrize("adaptive_std", [False, True])
@pytest.mark.parametrize(
    ("start", "slopes", "expected"),
    [
        ([-3, 3], [-2, 5], [-2, 5]),  # A step down leads back inside.
        ([-3, 3], [2, -5], [0, 0]),
        ([-1, 1], [-2, 5], [-2, 5]),
        ([-0.5, 0.5], [2, -5], [2, -5]),
    ],
)
def test_the_gradient_passes_unless_it_leads_further_out(
    backend, adaptive_std, start, slopes, expected
):
    b = backend
    policy, log_std = policy_at(b, start, adaptive_std=adaptive_std)
    weights = b.tensor(np.float32(slopes))
    slope = b.compile(lambda: b.gradients(lambda: b.sum(weights * log_std()), [policy.log_std])[0])
    for _ in range(5):
        assert b.numpy(slope()).tolist() == expected
    assert b.numpy(log_std()).tolist() == np.clip(start, -1, 1).tolist()


def test_it_stops_at_its_bound_and_comes_back(backend):
    b = backend
    policy, log_std = policy_at(b, [0, 0])
    optimizer = b.optimizer(policy, lr=0.1, beta1=0.0)
    step = b.compile(lambda goal: optimizer.minimize(lambda: b.sum(b.abs(log_std() - goal))))
    for _ in range(50):
        step(np.float32([-9, 9]))
    assert np.abs(b.numpy(policy.log_std)).max() < 1.15
    for _ in range(20):
        step(np.float32([0, 0]))
    assert np.abs(b.numpy(log_std())).max() < 0.3


@pytest.mark.parametrize("vector", [[1, 2], [-1, -2], [1, -2]])
@pytest.mark.parametrize("start", [[-3, 3], [0, 3]])
def test_the_fisher_matrix_is_that_of_the_clipped_gaussian(backend, start, vector):
    b = backend
    policy, _ = policy_at(b, start)
    inputs = b.tensors(inputs_of(policy))
    with b.no_grad():
        old = policy(*inputs)

    def slope(direction):
        [first] = b.gradients(
            lambda: b.mean(old.kl(policy(*inputs))), [policy.log_std], nested=True
        )
        return b.sum(first * direction)

    product = b.compile(lambda v: b.gradients(lambda: slope(v), [policy.log_std])[0])
    for _ in range(5):
        assert_close(b.numpy(product(np.float32(vector))), 2 * np.array(vector))


@pytest.mark.torch
def test_torchs_own_transforms_take_the_policy():
    import torch

    policy, _ = policy_at(get_backend("torch"), [0, 3])

    def loss(weights, observation):
        return torch.func.functional_call(policy, weights, observation[None]).entropy().sum()

    each = torch.func.vmap(torch.func.grad(loss), (None, 0))
    slopes = each(dict(policy.named_parameters()), torch.zeros(2, 3))
    assert slopes["log_std"].tolist() == [[1, 0], [1, 0]]
