"""Training goes on, with one warning, when a release of torch drops a private function."""

import warnings

import numpy as np
import pytest

from tests.torch.helpers import small_run, weights_after

pytestmark = pytest.mark.torch


def trained(**config):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        weights = weights_after(small_run("ppo", weight_decay=0.1, **config), 2)
    return weights, [str(each.message) for each in seen]


@pytest.fixture(autouse=True)
def _not_yet_warned(monkeypatch):
    monkeypatch.setattr("garage_lite.torch.private._warned_of", set())


@pytest.mark.parametrize(
    ("name", "optimizer"),
    [
        ("torch._C._create_function_from_graph", "adam"),
        ("torch._C.Graph", "adam"),
        ("torch._C._AutoDispatchBelowADInplaceOrView", "adam"),
        ("torch.jit.optimized_execution", "adam"),
        ("torch.utils._python_dispatch.TorchDispatchMode", "adam"),
        ("torch._fused_adam_", "adam"),
        ("torch._fused_adamw_", "adamw"),
        *[
            (f"torch._foreach_{method}", "rmsprop")
            for method in ("norm", "div", "add", "mul", "mul_", "addcmul_", "sqrt", "sub_")
        ],
    ],
)
def test_it_warns_once_and_learns_the_same(name, optimizer, monkeypatch):
    expected, usual_warnings = trained(optimizer=optimizer)
    monkeypatch.delattr(name)
    weights, messages = trained(optimizer=optimizer)
    assert not usual_warnings
    assert [name.rpartition(".")[2] in message for message in messages] == [True]
    np.testing.assert_allclose(weights, expected, atol=1e-6)


def test_without_the_compilers_loader_it_replays(monkeypatch):
    import torch

    expected, _ = trained()
    monkeypatch.delattr(torch._C._aoti, "AOTIModelPackageLoader")
    weights, messages = trained(compile=True)
    assert ["AOTIModelPackageLoader" in message for message in messages] == [True]
    np.testing.assert_array_equal(weights, expected)
