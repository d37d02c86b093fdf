"""Large products go through oneDNN on the CPUs where that is faster than torch's default."""

import numpy as np
import pytest

from garage_lite.core import get_backend
from garage_lite.core.backend import backend_module
from tests.torch.helpers import operations_of, pretend_cpu_has, small_run, weights_after

pytestmark = pytest.mark.torch

ONEDNN = ("_linear_pointwise", "float32")


@pytest.fixture(autouse=True)
def _amd_with_avx512(monkeypatch):
    import torch

    if not torch.backends.mkldnn.is_available():
        pytest.skip("needs a torch with oneDNN")
    pretend_cpu_has(monkeypatch, sse4a=True, avx512_f=True)


def operands(rows=256, inputs=192, outputs=224):
    import torch

    torch.manual_seed(0)
    shapes = (rows, inputs), (inputs, outputs), (outputs,)
    return [(torch.randn(shape) / 8).requires_grad_() for shape in shapes]


def n_through_onednn(tensors):
    b = get_backend("torch")
    return operations_of(lambda: b.gradients(lambda: b.linear(*tensors).sum(), tensors)).count(
        ONEDNN
    )


def test_the_shapes_and_the_cpu_decide(monkeypatch):
    assert n_through_onednn(operands()) == 3
    assert n_through_onednn(operands(64, 64, 64)) == 0
    assert n_through_onednn(operands(8, 2048, 1024)) == 0
    for lacking in ("sse4a", "avx512_f"):
        pretend_cpu_has(monkeypatch, **{"sse4a": True, "avx512_f": True, lacking: False})
        assert n_through_onednn(operands()) == 0


def test_values_and_derivatives_are_those_of_torchs_own_product():
    import torch
    from torch.autograd import forward_ad

    def derivatives(linear):
        tensors = x, kernel, bias = operands()

        def loss(kernel):
            return linear(x, kernel, bias).tanh().square().sum()

        first = torch.autograd.grad(loss(kernel), tensors, create_graph=True)
        second = torch.autograd.grad(sum(each.square().mean() for each in first), tensors)
        with forward_ad.dual_level():
            along = forward_ad.unpack_dual(loss(forward_ad.make_dual(kernel, kernel.detach())))
        return loss(kernel), first, second, along.tangent, torch.func.grad(loss)(kernel)

    expected = derivatives(lambda x, kernel, bias: x @ kernel + bias)
    torch.testing.assert_close(
        derivatives(get_backend("torch").linear), expected, rtol=1e-4, atol=1e-4
    )


def test_call_with_differentiates_through_it():
    b, x = get_backend("torch"), operands()[0].detach()
    module = backend_module("torch", "modules").MLP(192, 224, hidden_sizes=())
    own = b.variables(module)
    copies = {name: variable * 1.0 for name, variable in own.items()}
    assert ONEDNN in operations_of(lambda: b.call_with(module, copies, x))
    found = b.gradients(lambda: b.call_with(module, copies, x).sum(), list(copies.values()))
    np.testing.assert_allclose(b.numpy(found[0])[:, 0], b.numpy(x).sum(0), atol=1e-4)


def test_the_replay_is_the_same_to_the_bit():
    wide = {"hidden_sizes": (256, 256), "minibatch_size": 128, "train_every": 3}
    in_python = small_run("sac", compile=False, **wide)
    assert ONEDNN in operations_of(lambda: in_python.train(1, 16))
    replayed = weights_after(small_run("sac", **wide), 1)
    np.testing.assert_array_equal(replayed, in_python.policy.get_param_values())


def test_without_the_kernel_it_warns_and_takes_the_default(monkeypatch):
    import torch

    monkeypatch.setattr("garage_lite.torch.private._warned_of", set())
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    with pytest.warns(UserWarning, match="_linear_pointwise") as seen:
        assert [n_through_onednn(operands()) for _ in range(2)] == [0, 0]
    assert len(seen) == 1
