"""The stand-in keeps the rules of CUDA on which the other tests rely."""

import copy
import pickle

import numpy as np
import pytest

from garage_lite.core import get_backend

pytestmark = pytest.mark.torch


@pytest.fixture
def gpu():
    from tests.devices.fake_gpu import fake_gpu

    with fake_gpu() as gpu:
        yield gpu


def test_devices_do_not_mix(gpu):
    import torch

    x = torch.tensor([1.0, 2.0], device=gpu.device)
    for misuse in (lambda: x + torch.ones(2), lambda: torch.ones(2)[x.long() - 1]):
        with pytest.raises(RuntimeError, match="two devices"):
            misuse()
    for misuse in (x.numpy, lambda: np.asarray(x)):
        with pytest.raises(TypeError, match="no NumPy array"):
            misuse()
    assert (x * torch.tensor(2.0))[torch.tensor([1])].tolist() == [4.0]


def test_values_survive_every_way_of_making_a_tensor(gpu):
    import torch

    x = torch.as_tensor([1.0, 2.0, 3.0], device=gpu.device)
    x[0] = 5.0
    x[[1]] = x.new_tensor([7.0])
    x[x == 3.0] = 9.0
    for same in (x, copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (same.device.type, same.tolist()) == (gpu.device, [5.0, 7.0, 9.0])
    assert x.unsqueeze_(0).shape == (1, 3)


def test_copies_are_listed(gpu):
    x = get_backend("torch", gpu.device).tensor(np.ones((2, 3)))
    x.double().sum().item()
    x[0].cpu()
    listed = [(each.direction, each.shape) for each in gpu.copies]
    assert listed == [("to_gpu", (2, 3)), ("item", ()), ("to_host", (3,))]


def test_a_module_keeps_its_parameters_and_learns_as_on_the_cpu(gpu):
    import torch

    def train(layer, device):
        optimizer = torch.optim.Adam(layer.parameters())
        layer.to(device)
        layer(torch.ones(1, 2, device=device)).square().sum().backward()
        optimizer.step()
        return layer.cpu().weight.tolist()

    layer = torch.nn.Linear(2, 2)
    before, twin = layer.weight.tolist(), copy.deepcopy(layer)
    assert train(layer, gpu.device) == train(twin, "cpu") != before
