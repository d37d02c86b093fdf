"""Gradients, variables and compiled functions, on known answers."""

import copy
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite.core import ConfigError
from tests.core.modules import scaler


def test_gradients_are_zero_for_unused_tensors(backend):
    x, unused = backend.tensor([1.0, 2.0]), backend.tensor([[5.0]])
    slopes = backend.arrays(backend.gradients(lambda: backend.sum(x * x * x), [x, unused]))
    assert_array_equal(slopes[0], [3, 12])
    assert_array_equal(slopes[1], [[0]])


def test_the_gradient_of_take_is_dense(backend):
    x, indices = backend.tensor([1.0, 2.0, 3.0]), backend.tensor([2, 2, 0])
    [slope] = backend.gradients(lambda: backend.sum(backend.take(x, indices)), [x])
    assert_array_equal(backend.numpy(slope), [1, 0, 2])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("nested", "expected"), [(True, 1.28), (False, 1.6)])
def test_a_meta_gradient_passes_through_the_inner_step(backend, nested, expected, compiled):
    module = scaler(backend, 0.0)

    def reward(action):
        return -backend.square(action - 1)

    def meta_gradient(x):
        def reward_after_adapting():
            [slope] = backend.gradients(lambda: reward(module(x)), [module.weight], nested=nested)
            return reward(backend.call_with(module, {"weight": module.weight + 0.1 * slope}, x))

        return backend.gradients(reward_after_adapting, [module.weight])[0]

    function = backend.compile(meta_gradient) if compiled else meta_gradient
    assert backend.numpy(function(backend.tensor(1.0))) == pytest.approx(expected)
    assert backend.numpy(module(1.0)) == 0


def test_substituting_an_unknown_variable_names_the_nearest(backend):
    with pytest.raises(ConfigError, match="Did you mean 'weight'"):
        backend.call_with(scaler(backend, 0.0), {"wieght": backend.tensor(1.0)}, 1.0)


def test_gradients_can_be_taken_inside_no_grad(backend):
    x = backend.tensor(3.0)

    def function():
        with backend.no_grad():
            slope = 1.0 * backend.gradients(lambda: x * x, [x], nested=True)[0]
        return slope * x

    assert backend.numpy(backend.gradients(function, [x])[0]) == 6


def test_no_gradient_flows_through_no_grad_or_stop_gradient(backend):
    x = backend.tensor(3.0)

    def function():
        with backend.no_grad():
            constant = 2 * x
        return constant * x + backend.stop_gradient(x * x)

    assert backend.numpy(backend.gradients(function, [x])[0]) == 6


def test_variables_are_named_and_assigned(backend):
    module = scaler(backend, [1.0, 2.0])
    assert list(backend.variables(module)) == ["weight", "shift"]
    assert list(backend.variables(module, trainable_only=True)) == ["weight"]
    values = np.array([3, 4], np.float32)
    backend.assign(module.weight, values)
    values[:] = 0
    assert_array_equal(backend.numpy(module(1.0)), [3, 4])
    with pytest.raises(ConfigError, match="needs a"):
        backend.variables(object())


@pytest.mark.parametrize(("tau", "expected"), [(1.0, 6), (0.25, 3)])
def test_polyak_averages_weights_and_copies_other_state(backend, tau, expected):
    target, source = scaler(backend, 2.0), scaler(backend, 6.0, shift=5.0)
    backend.polyak(target, source, tau)
    assert backend.arrays(backend.variables(target)) == {"weight": expected, "shift": 5}
    assert backend.numpy(source.weight) == 6


@pytest.mark.parametrize("optimize", [None, False])
def test_a_compiled_function_takes_new_values_and_shapes(any_backend, optimize):
    def function(batch, *, scale):
        return {"total": any_backend.sum(batch["x"][0]) * scale}

    compiled = any_backend.compile(function, optimize=optimize)
    for size, scale in [(2, 1.0), (2, 0.5), (3, 2.0)]:
        result = compiled({"x": (np.ones(size),)}, scale=scale)
        assert any_backend.arrays(result) == {"total": size * scale}


def _apply(module, x):
    return module(x)


def test_a_copy_of_a_compiled_function_uses_its_own_variables(backend):
    module = scaler(backend, 2.0)
    compiled = backend.compile(functools.partial(_apply, module))
    assert backend.numpy(compiled(1.0)) == 2
    twin, twins_compiled = copy.deepcopy((module, compiled))
    backend.assign(twin.weight, np.float32(7))
    backend.assign(module.weight, np.float32(3))
    assert backend.arrays([compiled(1.0), twins_compiled(1.0)]) == [3, 7]


@pytest.mark.parametrize("compiled", [False, True])
def test_scan_runs_each_row_once_and_in_order(backend, compiled):
    module = scaler(backend, 0.0)

    def step(row):
        backend.assign(module.weight, 10 * module.weight + row["digit"])
        return {"number": module(1.0), "pair": row["pair"]}

    def run(rows):
        return backend.scan(step, rows)

    rows = {"digit": np.array([1.0, 2, 3]), "pair": np.arange(6).reshape(3, 2)}
    result = backend.arrays((backend.compile(run) if compiled else run)(backend.tensors(rows)))
    assert_allclose(result["number"], [1, 12, 123])
    assert_array_equal(result["pair"], rows["pair"])
    assert backend.numpy(module.weight) == 123
