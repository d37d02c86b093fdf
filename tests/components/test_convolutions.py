import itertools
import math

import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, get_backend, set_seed
from garage_lite.core.backend import backend_module
from tests.components.helpers import assert_close, build, called, class_of, outputs, weights

IMAGES = np.random.default_rng(0).normal(size=(2, 9, 8, 3))


def cnn(backend, shape=(9, 8, 3), **arguments):
    set_seed(0)
    plain = {"hidden_sizes": (), "hidden_nonlinearity": None, "hidden_b_init": "he_normal"}
    return class_of(backend, "CNN")(shape, **{**plain, **arguments})


def slide(x, size, strides, padding, reduce, **fill):
    """Apply `reduce` to each window in turn. "SAME" puts an odd pixel at the end."""
    if padding == "SAME":
        totals = [
            max((math.ceil(extent / stride) - 1) * stride + k - extent, 0)
            for extent, k, stride in zip(x.shape[1:3], size, strides, strict=True)
        ]
        sides = [(total // 2, total - total // 2) for total in totals]
    else:
        sides = [(p, p) for p in padding]
    x = np.pad(x, [(0, 0), *sides, (0, 0)], **fill)
    tops, lefts = (range(0, x.shape[1 + i] - size[i] + 1, strides[i]) for i in range(2))
    corners = itertools.product(tops, lefts)
    cells = [reduce(x[:, top : top + size[0], left : left + size[1]]) for top, left in corners]
    return np.stack(cells, 1).reshape(len(x), len(tops), len(lefts), -1)


def convolve(x, module, layer, strides, padding, **fill):
    kernel, bias = (weights(module)[f"conv_{layer}_{part}"] for part in ("kernel", "bias"))

    def weigh(window):
        return np.einsum("nhwi,ohwi->no", window, kernel) + bias

    return slide(x, kernel.shape[1:3], strides, padding, weigh, **fill)


@pytest.mark.parametrize("strides", [(1, 1), (2, 3)])
@pytest.mark.parametrize(
    ("arguments", "padding", "mode"),
    [
        ({}, (0, 0), "constant"),
        ({"padding": "SAME"}, "SAME", "constant"),
        ({"padding": "same", "padding_mode": "reflect"}, "SAME", "reflect"),
        ({"paddings": 1}, (1, 1), "constant"),
        ({"paddings": [(2, 1)], "padding_mode": "replicate"}, (2, 1), "edge"),
        ({"paddings": (2,), "padding_mode": "circular"}, (2, 2), "wrap"),
    ],
)
def test_convolution(any_backend, arguments, padding, mode, strides):
    module = cnn(any_backend, filters=((2, (4, 3)),), strides=(strides,), **arguments)
    expected = convolve(IMAGES, module, 0, strides, padding, mode=mode)
    assert_close(called(module, IMAGES), expected.reshape(2, -1))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pooling_follows_each_layer(any_backend, padding):
    pooling = {"max_pooling": True, "pool_shapes": (3, 2), "pool_strides": (2, 1)}
    module = cnn(any_backend, filters=((4, 2), (2, 1)), padding=padding, **pooling)
    x, sides = IMAGES, "SAME" if padding == "SAME" else (0, 0)
    for layer in range(2):
        x = convolve(x, module, layer, (1, 1), sides)
        x = slide(x, (3, 2), (2, 1), sides, lambda w: w.max((1, 2)), constant_values=-np.inf)
    assert_close(called(module, IMAGES), x.reshape(2, -1))


@pytest.mark.parametrize("container", [tuple, list, np.array])
def test_both_ways_of_giving_the_layers_agree(any_backend, container):
    expected = called(cnn(any_backend, filters=((4, (3, 3)), (2, (2, 2))), strides=(2, 1)), IMAGES)
    layers = {"hidden_channels": (4, 2), "kernel_sizes": (3, 2), "strides": (2, 1)}
    arguments = {name: container(sizes) for name, sizes in {**layers, "paddings": (0, 0)}.items()}
    assert_close(called(cnn(any_backend, **arguments), IMAGES), expected)


def test_the_default_is_the_nature_cnn():
    qf = class_of(get_backend("np"), "CNN")((4, 84, 84), 6)
    assert len(qf.get_param_values()) == 1_687_206


def test_layouts_are_inferred_and_agree(any_backend):
    layers = {"filters": ((2, (3, 2)),), "output_dim": 3}
    expected = called(cnn(any_backend, **layers), IMAGES)
    channels_first = IMAGES.transpose(0, 3, 1, 2)
    assert_close(called(cnn(any_backend, (3, 9, 8), **layers), channels_first), expected)
    assert_close(called(cnn(any_backend, **layers), IMAGES[None]), expected[None])
    grey = called(cnn(any_backend, (9, 8), **layers), IMAGES[..., 0])
    assert_close(grey, called(cnn(any_backend, (9, 8, 1), **layers), IMAGES[..., :1]))


@pytest.mark.parametrize("shape", [(4, 4, 4), (5, 5, 5)])
def test_an_unclear_layout_must_be_given_or_recorded(any_backend, shape):
    def values(space, frames, **arguments):
        set_seed(0)
        return outputs(build(any_backend, "DiscreteCNNQFunction", space, **arguments), frames)

    frames = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    with pytest.raises(ConfigError, match="pass image_format="):
        values(spaces.Image(shape), frames)
    expected = values(spaces.Image(shape), frames.transpose(0, 2, 3, 1), image_format="NHWC")
    assert_close(values(spaces.Image(shape), frames, image_format="NCHW"), expected)
    assert_close(values(spaces.Image(shape, image_format="NCHW"), frames), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"filters": ((2, 5), (2, (6, 3)))}, "layer conv_1, a 6x3 kernel .* the 5x4 input"),
        ({"filters": ((2, 8),), "max_pooling": True}, "pooling after layer conv_0, a 2x2 .* 2x1"),
        ({"filters": (2, 3)}, "filters must be like"),
        ({"filters": ((0, 3),)}, "channels must be a whole number"),
        ({"filters": ((2, (1, 2, 3)),)}, r"one number or \(height, width\)"),
        ({"filters": ((2, 3),), "kernel_sizes": 3}, "either filters, or both"),
        ({"hidden_channels": (2,)}, "either filters, or both"),
        ({"filters": ((2, 3),), "strides": (1, 1)}, "2 entries for 1 convolutions"),
        ({"filters": ((2, 3),), "strides": 0}, "strides must be a whole number"),
        ({"padding": "SAME", "paddings": 1}, "either padding or paddings"),
        ({"padding": "FULL"}, "Unknown padding"),
        ({"padding_mode": "zero"}, "Did you mean 'zeros'"),
        ({"image_format": "HWC"}, "'NHWC' or 'NCHW'"),
    ],
)
def test_a_bad_argument_is_a_clear_error(arguments, message):
    with pytest.raises(ConfigError, match=message):
        cnn(get_backend("np"), **arguments)


def test_an_images_own_layer_and_the_limits_agree_on_every_back_end(any_backend):
    """A 1x1 image, so that each layer is one product."""
    observed = spaces.Dict(camera=spaces.Image((1, 1, 1)), speed=spaces.Box(-9, 9, (1,)))
    policy = backend_module(any_backend.name, "policies").GaussianCNNPolicy(
        EnvSpec(observed, spaces.Box(-9, 9, (1,))),
        filters=((1, 1),),
        image_format="NHWC",
        image_layer_size=3,
        image_nonlinearity="relu",
        hidden_sizes=(1,),
        hidden_nonlinearity="tanh",
        hidden_w_init="ones",
        output_w_init="ones",
        normalize_obs=True,
        normalized_obs_limit=3.5,
        action_mean_limit=0.9,
    )
    observations = {"camera": np.full((2, 1, 1, 1), 255, np.uint8), "speed": [[-8.0], [0.0]]}
    actions = policy.get_actions(observations, deterministic=True)[0]
    np.testing.assert_allclose(actions, [[np.tanh(3 - 3.5)], [0.9]], rtol=1e-5)
