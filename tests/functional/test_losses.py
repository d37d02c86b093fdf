import numpy as np
import pytest
from numpy.testing import assert_allclose

from garage_lite.functional import (
    clipped_surrogate_loss,
    huber_loss,
    mean_squared_error,
    project_onto_atoms,
    q_learning_targets,
    quantile_huber_losses,
    standardize,
)


def tensors(backend, **values):
    return {name: backend.tensor(np.array(value, np.float32)) for name, value in values.items()}


def surrogate_inputs(backend):
    return tensors(backend, ratios=[1.5, 0.5, 1.5, 0.5], advantages=[2, 2, -1, -1])


def test_the_surrogate_takes_the_pessimistic_side(any_backend):
    loss = clipped_surrogate_loss(any_backend, **surrogate_inputs(any_backend), clip_range=0.2)
    assert float(loss) == pytest.approx(-(2.4 + 1.0 - 1.5 - 0.8) / 4)


def test_clipped_ratios_get_no_gradient(backend):
    inputs = {**surrogate_inputs(backend), "clip_range": backend.tensor(0.2)}
    [slope] = backend.gradients(
        lambda: clipped_surrogate_loss(backend, **inputs), [inputs["ratios"]]
    )
    assert_allclose(backend.numpy(slope), [0, -0.5, 0.25, 0])


def test_regression_losses(any_backend):
    inputs = tensors(any_backend, predictions=[1.5, -2], targets=[1, 1])
    assert float(mean_squared_error(any_backend, **inputs)) == (0.25 + 9) / 2
    assert float(huber_loss(any_backend, **inputs)) == (0.125 + 2.5) / 2
    assert float(huber_loss(any_backend, **inputs, delta=2.0)) == (0.125 + 4) / 2


def test_hubers_gradient_is_the_clipped_error(backend):
    inputs = tensors(backend, predictions=[0, 0.5, 1, -3], targets=[0, 0, 0, 0])
    [slope] = backend.gradients(lambda: huber_loss(backend, **inputs), [inputs["predictions"]])
    assert_allclose(4 * backend.numpy(slope), [0, 0.5, 1, -1])


@pytest.mark.parametrize("loss", [mean_squared_error, huber_loss])
def test_a_column_is_not_broadcast_against_a_vector(any_backend, loss):
    with pytest.raises(ValueError, match=r"predictions \(2, 1\), targets \(2,\)"):
        loss(any_backend, **tensors(any_backend, predictions=[[1], [2]], targets=[1, 2]))


def q_inputs(backend):
    """A step that was cut off, and a terminal one."""
    return tensors(backend, rewards=[1, 1], discounts=[0.9, 0], next_values=[[10, 5], [10, 5]])


def test_a_time_limit_bootstraps_and_a_terminal_does_not(any_backend):
    targets = q_learning_targets(any_backend, **q_inputs(any_backend))
    assert_allclose(any_backend.numpy(targets), [10, 1])


def test_double_q_learning_lets_the_online_network_choose(any_backend):
    selector = tensors(any_backend, selector_values=[[0, 99], [0, 99]])
    targets = q_learning_targets(any_backend, **q_inputs(any_backend), **selector)
    assert_allclose(any_backend.numpy(targets), [5.5, 1])


def test_targets_carry_no_gradient(backend):
    inputs = q_inputs(backend)
    [slope] = backend.gradients(
        lambda: backend.sum(q_learning_targets(backend, **inputs)), [inputs["next_values"]]
    )
    assert not backend.numpy(slope).any()


def test_importance_weights_scale_each_rows_loss(any_backend):
    inputs = tensors(any_backend, predictions=[1.5, -2], targets=[1, 1], weights=[1, 0.5])
    assert float(mean_squared_error(any_backend, **inputs)) == (0.25 + 4.5) / 2
    assert float(huber_loss(any_backend, **inputs)) == (0.125 + 1.25) / 2
    with pytest.raises(ValueError, match=r"weights \(2, 1\)"):
        huber_loss(any_backend, **inputs | tensors(any_backend, weights=[[1], [1]]))


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0.5, 0.9, [0.03, 0.15, 0.32, 0.32, 0.18]),
        (1, 1, [0, 0.1, 0.2, 0.4, 0.3]),  # Exactly onto atoms, and over the edge.
        (-0.25, 0, [0, 0.25, 0.75, 0, 0]),
        (-9, 0.9, [1, 0, 0, 0, 0]),
    ],
)
def test_the_projection_onto_atoms(any_backend, reward, discount, expected):
    probs = [[0.1, 0.2, 0.4, 0.2, 0.1]]
    inputs = tensors(any_backend, probs=probs, rewards=[reward], discounts=[discount])
    projected = project_onto_atoms(any_backend, **inputs, atoms=np.arange(-2.0, 3.0))
    assert_allclose(any_backend.numpy(projected), [expected], atol=1e-6)


def test_each_quantile_weighs_errors_by_its_level(any_backend):
    inputs = tensors(any_backend, quantiles=[[0, 2], [1, 9]], targets=[[1, 3], [0.5, 0.5]])
    expected = [0.25 * (0.5 + 2.5) / 2 + (0.25 + 0.75) * 0.5 / 2, 0.75 * 0.125 + 0.25 * 8]
    assert_allclose(any_backend.numpy(quantile_huber_losses(any_backend, **inputs)), expected)


@pytest.mark.parametrize(("values", "expected"), [([1, 5], [-1, 1]), ([3, 3], [0, 0]), ([7], [0])])
def test_standardize(any_backend, values, expected):
    result = standardize(any_backend, **tensors(any_backend, x=values))
    assert_allclose(any_backend.numpy(result), expected)
