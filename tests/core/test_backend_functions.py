"""The NumPy back end gives known answers, and the frameworks give the NumPy back end's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special

from garage_lite.core import ConfigError, get_backend, tree

NUMPY = get_backend("np")
_generator = np.random.default_rng(0)
X, Y = _generator.normal(size=(2, 2, 3, 4))
INDICES = _generator.integers(4, size=(2, 3))
IMAGES, KERNEL = _generator.normal(size=(2, 7, 8, 3)), _generator.normal(size=(4, 3, 2, 3))
BIAS, MATRIX = _generator.normal(size=4), _generator.normal(size=(4, 4))
WIDE = np.array([-100, -20, -1, 0, 0.5, 20, 100])

UNARY = ["abs", "exp", "square", "tanh", "zeros_like", "stop_gradient", "argmax"]
CALLS = {
    **{name: (name, X) for name in UNARY},
    **{name: (name, WIDE) for name in ["softplus", "softmax", "log_softmax"]},
    **{name: (name, np.abs(X)) for name in ["log", "sqrt"]},
    **{
        f"{name} {case}": (name, *arguments)
        for name in ["minimum", "maximum"]
        for case, arguments in {"tensors": (X, Y), "left": (0.5, X), "right": (X, 0)}.items()
    },
    **{
        f"{name} {arguments}": (name, X, *arguments)
        for name in ["sum", "mean", "max"]
        for arguments in [(), (-1,), ((0, 2),), (1, True), (None, True)]
    },
    "argmax of a tie": ("argmax", np.array([[1.0, 2, 2]])),
    "to_float": ("to_float", np.array([0, 255], np.uint8)),
    "to_float of booleans": ("to_float", X > 0),
    "clip to numbers": ("clip", X, -0.5, 1),
    "clip to tensors": ("clip", X, -np.abs(BIAS), np.abs(BIAS)),
    "atan2": ("atan2", X, Y),
    "where": ("where", X > 0, X, Y),
    "reshape": ("reshape", X, (-1, 2)),
    "transpose": ("transpose", X, (2, 0, 1)),
    "broadcast_to": ("broadcast_to", BIAS, (2, 4)),
    "concat": ("concat", [X, Y]),
    "concat rows": ("concat", (X, Y), 0),
    "stack": ("stack", [X, Y]),
    "stack last": ("stack", [X, Y], -1),
    "take": ("take", X, np.array([1, 1, 0])),
    "take last": ("take", X, np.array([3, 0], np.int32), -1),
    "take_rows": ("take_rows", {"a": X, "b": (INDICES,)}, np.array([1, 0])),
    "pick": ("pick", X, INDICES),
    "pick beside infinity": ("pick", np.array([[1.0, -np.inf]]), np.array([0], np.uint8)),
    "one_hot": ("one_hot", INDICES, 4),
    "linear": ("linear", X[0], MATRIX, BIAS),
    "linear over time": ("linear", X, MATRIX, BIAS),
    "conv2d": ("conv2d", IMAGES, KERNEL, BIAS, (1, 1), ((0, 0), (0, 0))),
    "conv2d padded evenly": ("conv2d", IMAGES, KERNEL, BIAS, (1, 2), ((1, 1), (2, 2))),
    "conv2d padded unevenly": ("conv2d", IMAGES, KERNEL, BIAS, (2, 3), ((0, 1), (2, 1))),
    "max_pool": ("max_pool", IMAGES, (2, 3), (2, 1)),
}


def call(backend, name, *arguments):
    inputs = tree.map_leaves(
        lambda leaf: backend.tensor(leaf) if isinstance(leaf, np.ndarray) else leaf, arguments
    )
    return backend.arrays(getattr(backend, name)(*inputs))


@pytest.mark.parametrize("case", CALLS)
def test_a_function_agrees_with_numpy(backend, case):
    actual, expected = (tree.leaves(call(b, *CALLS[case])) for b in (backend, NUMPY))
    for ours, numpys in zip(actual, expected, strict=True):
        assert_allclose(ours, numpys, rtol=1e-5, atol=1e-5, strict=True)


ACTIVATIONS = {
    "elu": np.where(WIDE > 0, WIDE, np.expm1(WIDE)),
    "leaky_relu": np.where(WIDE > 0, WIDE, 0.01 * WIDE),
    "relu": np.where(WIDE > 0, WIDE, 0),
    "sigmoid": special.expit(WIDE),
    "silu": WIDE * special.expit(WIDE),
    "softplus": np.log1p(np.exp(WIDE)),
    "tanh": np.tanh(WIDE),
}


def test_activations(any_backend):
    assert any_backend.activations.keys() == ACTIVATIONS.keys()
    for name, function in any_backend.activations.items():
        actual = any_backend.numpy(function(any_backend.tensor(WIDE)))
        assert_allclose(actual, ACTIVATIONS[name], atol=1e-6, err_msg=name)


def test_convolution_is_scipys_correlation():
    actual = call(NUMPY, *CALLS["conv2d padded unevenly"])
    padded = np.pad(IMAGES, [(0, 0), (0, 1), (2, 1), (0, 0)])
    planes = [signal.correlate(padded, kernel[None], "valid") for kernel in KERNEL]
    assert_allclose(actual, np.concatenate(planes, -1)[:, ::2, ::3] + BIAS, atol=1e-5)


def test_pooling_picking_and_one_hots():
    rows = np.array([[1.0, 5, 2, 0], [3, 4, 9, 6]])
    assert_array_equal(NUMPY.max_pool(rows[None, ..., None], (2, 2), (2, 2)), [[[[5], [9]]]])
    assert_array_equal(NUMPY.pick(rows, np.array([2, 0])), [2, 3])
    assert_array_equal(NUMPY.one_hot(np.array([2, 0]), 3), [[0, 0, 1], [1, 0, 0]])


@pytest.mark.parametrize(
    ("given", "kept"),
    [(np.float64, np.float32), (np.uint8, np.uint8), (np.int64, np.int64), (bool, bool)],
)
def test_only_float64_changes_on_the_way_in(any_backend, given, kept):
    awkward = np.broadcast_to(np.array([1, 0], given), (3, 2))[:, ::-1]
    tensor = any_backend.tensor(awkward)
    assert_array_equal(any_backend.numpy(tensor), awkward.astype(kept), strict=True)
    assert any_backend.is_float(tensor) == (kept is np.float32)
    assert any_backend.shape(tensor) == (3, 2)


def test_a_back_end_pickles_as_itself(any_backend):
    assert pickle.loads(pickle.dumps(any_backend)) is any_backend


def test_an_unknown_back_end_names_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean 'torch'"):
        get_backend("pytorch")


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_an_unusable_device_is_named(any_backend, device):
    with pytest.raises(ConfigError, match=device):
        get_backend(any_backend.name, device)


def test_the_numpy_back_end_says_that_it_cannot_learn():
    with pytest.raises(ConfigError, match="only acts"):
        NUMPY.gradients(lambda: 0, [])


def test_a_loop_carries_values_from_row_to_row(any_backend):
    def step(carried, row, scale):
        return {"count": carried["count"] + 1, "sum": carried["sum"] + scale * row}, carried["sum"]

    loop = any_backend.compile_carrying_loop(step)
    for n_rows in (1, 9, 9):
        first = {"sum": np.zeros(2), "count": np.int64(0)}
        last, sums = any_backend.arrays(loop(first, np.ones((n_rows, 2)), 2.0))
        assert (last["count"], last["sum"].tolist()) == (n_rows, [2 * n_rows] * 2)
        assert sums[:, 0].tolist() == list(range(0, 2 * n_rows, 2))


def test_flags_tables_and_integers(any_backend):
    b = any_backend
    x, indices = b.tensor([[1.5, -2.5], [3.0, 4.0]]), b.tensor([[1, 0, 1]])
    results = {
        "min": b.min(x, -1),
        "any": b.any(x < 0, -1),
        "all": b.all(x > 0, -1),
        "to_int": b.to_int(x) + b.where(x > 0, 1, 0),
        "take": b.take(x, indices, -1),
    }
    assert {name: b.numpy(value).tolist() for name, value in results.items()} == {
        "min": [-2.5, 3],
        "any": [True, False],
        "all": [False, True],
        "to_int": [[2, -2], [4, 5]],
        "take": [[[-2.5, 1.5, -2.5]], [[4, 3, 4]]],
    }
