"""garage's plain torch modules, its `TanhNormal`, and its helpers for tensors."""

import importlib
import math

import numpy as np
import pytest

from garage_lite.compat import InOutSpec
from garage_lite.core import ConfigError
from garage_lite.spaces import Box, Image

pytestmark = pytest.mark.torch


@pytest.fixture
def own():
    return importlib.import_module("tests.compat.own_torch_networks")


@pytest.fixture
def helpers():
    return importlib.import_module("garage_lite.compat.torch")


def test_each_head_has_its_own_size_weights_and_nonlinearity(own):
    ones, zeros = own.nn.init.ones_, own.nn.init.zeros_
    heads = {"output_w_inits": [ones, zeros], "output_nonlinearities": [None, own.nn.Sigmoid]}
    module = own.modules.MultiHeadedMLPModule(2, 3, [1, 2], [4], hidden_w_init=ones, **heads)
    assert [each.tolist() for each in module(own.torch.ones(3))] == [[12], [0.5, 0.5]]
    with pytest.raises(ConfigError, match="output_dims has 2 entries"):
        own.modules.MultiHeadedMLPModule(3, 3, [1, 2], [4])


def test_layer_normalization_comes_before_each_hidden_layer(own):
    def first_input(weights):
        weights.copy_(own.torch.tensor([[1.0, 0]]))

    module = own.modules.MLPModule(
        2, 1, [1], None, first_input, output_w_init=own.nn.init.ones_, layer_normalization=True
    )
    assert module(own.torch.tensor([10.0, 30])).item() == pytest.approx(-1)


@pytest.mark.parametrize("name", ["", "TwoHeaded", "IndependentStd"])
def test_a_gaussian_modules_std_starts_is_bounded_and_can_be_fixed(own, name):
    def normal(**options):
        module = getattr(own.modules, f"GaussianMLP{name}Module")(2, 3, **options)
        return module(own.torch.zeros(4, 2))

    assert (normal().batch_shape, normal().event_shape) == ((4,), (3,))
    for options, std in (
        ({"init_std": 3}, 3),
        ({"min_std": 2}, 2),
        ({"max_std": 0.5}, 0.5),
        ({"std_parameterization": "softplus"}, math.log1p(math.e)),
    ):
        assert normal(**options).stddev[0].tolist() == pytest.approx([std] * 3)
    assert normal().stddev.requires_grad
    assert not normal(learn_std=False).stddev.requires_grad


def test_a_cnn_module_knows_its_output_and_divides_only_images(own):
    layers = {"kernel_sizes": 2, "strides": 1, "max_pool": True, "pool_shape": 2, "pool_stride": 2}
    for space, expected in ((Image((7, 5, 1)), 4), (Box(0, 255, (7, 5, 1)), 4 * 255)):
        cnn = own.modules.CNNModule(
            InOutSpec(space, None), "NHWC", [3], hidden_w_init=own.nn.init.ones_, **layers
        )
        assert cnn.spec.output_space.shape == (3 * 2 * 3,)
        assert cnn(own.torch.full((7, 5, 1), 255.0)).tolist() == [[expected] * 18]
    with pytest.warns(UserWarning, match="7 channels"), pytest.raises(ConfigError, match="not fit"):
        own.modules.CNNModule(InOutSpec(space, None), "NCHW", [3], **layers)


def test_a_tanh_normal_is_a_density_over_squashed_values(own):
    torch = own.torch
    squashed = own.distributions.TanhNormal(torch.tensor([0.3]), torch.tensor([0.5]))
    grid = torch.linspace(-1, 1, 2001)
    density = squashed.log_prob(grid[:, None]).exp()
    assert torch.trapezoid(density, grid).item() == pytest.approx(1, abs=1e-3)
    assert squashed.mean.item() == pytest.approx(math.tanh(0.3))
    raw, value = squashed.expand([5]).rsample_with_pre_tanh_value()
    torch.testing.assert_close(squashed.log_prob(value, raw), squashed.log_prob(raw.tanh()))


def test_advantages_of_padded_episodes(own, helpers):
    rewards, values = own.torch.tensor([[[1.0, 2], [4, 0]], [[1, 4], [2, 0]]])
    advantages = helpers.compute_advantages(0.5, 0.5, 2, values, rewards)
    assert advantages.tolist() == [[2 - 0.25 * 2, -2], [2, 0]]


def test_helpers_for_tensors(own, helpers):
    tensor = own.torch.tensor
    assert helpers.pad_to_last([[1], [2]], 2, val=9).tolist() == [[1, 9], [2, 9]]
    assert helpers.pad_to_last([[1], [2]], 1, axis=0).tolist() == [[1], [2]]
    assert [*map(len, helpers.filter_valids(own.torch.ones(2, 3), [1, 2]))] == [1, 2]
    assert helpers.flatten_batch(own.torch.ones(2, 3, 4)).shape == (6, 4)
    assert helpers.flatten_to_single_vector(own.torch.ones(2, 3, 4)).shape == (2, 12)
    product = helpers.product_of_gaussians(tensor([0.0, 4]), tensor([1.0, 3]))
    assert helpers.torch_to_np(product) == pytest.approx((1, 0.75))
    assert helpers.as_torch_dict({"x": np.arange(2)})["x"].dtype == own.torch.float32
    layer = own.nn.Conv2d(1, 1, (3, 2), stride=(2, 1), padding=(1, 0), dilation=2)
    size = helpers.output_height_2d(layer, 9), helpers.output_width_2d(layer, 7)
    assert size == layer(own.torch.ones(1, 9, 7)).shape[1:]


def test_helpers_for_modules(own, helpers):
    source = own.modules.MLPModule(1, 1, [], **own.ONES)
    target = own.modules.MLPModule(1, 1, [], output_w_init=own.nn.init.zeros_)
    helpers.soft_update_model(target, source, 0.25)
    assert own.weights(target).tolist() == [0.25, 0]
    (name, weight), _ = source.named_parameters()
    helpers.update_module_params(source, {name: 3 * weight})
    source(own.torch.ones(1)).backward()
    assert weight.grad.item() == 3


def test_the_global_device_follows_set_gpu_mode(own, helpers):
    try:
        helpers.set_gpu_mode(True, 2)
        assert helpers.global_device() == own.torch.device("cuda:2")
    finally:
        helpers.set_gpu_mode(False)
    assert helpers.global_device() == own.torch.device("cpu")
