import copy
import importlib
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from garage_lite import EnvSpec
from garage_lite.core import ConfigError, StateError, get_backend
from tests.core.modules import scaler

START = np.array([3.0, -4.0, 0.01])
SETTINGS = {"beta1": 0.8, "beta2": 0.99, "epsilon": 0.01}
RATES = np.linspace(0.5, 0.1, 6)


def reference(max_grad_norm=None):
    """Algorithm 1 of Kingma and Ba on the sum of squares: the weights, and each gradient's norm."""
    weights, first, second, norms = START, 0, 0, []
    for t, lr in enumerate(RATES, 1):
        slope = 2 * weights
        norms.append(np.linalg.norm(slope))
        slope = slope * min(1, (max_grad_norm or np.inf) / norms[-1])
        first, second = 0.8 * first + 0.2 * slope, 0.99 * second + 0.01 * slope**2
        weights = weights - lr * first / (1 - 0.8**t) / (np.sqrt(second / (1 - 0.99**t)) + 0.01)
    return weights, norms


def descend(backend, optimizer, lr=None):
    def loss():
        return sum(backend.sum(backend.square(module(1.0))) for module in optimizer.modules)

    return optimizer.minimize(loss, lr=lr)


@pytest.mark.parametrize("mode", ["eager", "compiled", "scanned"])
@pytest.mark.parametrize("max_grad_norm", [None, 8.0])
def test_adam_follows_the_formula(backend, max_grad_norm, mode):
    modules = scaler(backend, START[:1]), scaler(backend, START[1:])
    optimizer = backend.optimizer(*modules, **SETTINGS, max_grad_norm=max_grad_norm)

    def step(lr):
        return descend(backend, optimizer, lr)["GradNorm"]

    if mode == "scanned":
        norms = backend.numpy(backend.compile(lambda rates: backend.scan(step, rates))(RATES))
    else:
        function = backend.compile(step) if mode == "compiled" else step
        norms = [backend.numpy(function(lr)) for lr in RATES.tolist()]
    weights = np.concatenate([backend.numpy(module.weight) for module in modules])
    expected_weights, expected_norms = reference(max_grad_norm)
    assert_allclose(weights, expected_weights, atol=1e-5)
    assert_allclose(norms, expected_norms, rtol=1e-5)
    assert optimizer.steps == len(RATES)


def test_a_step_reports_metrics_and_moves_a_shared_weight_once(backend):
    module = scaler(backend, 3.0, shift=1.0)
    optimizer = backend.optimizer(module, module, lr=0.5)
    metrics = optimizer.minimize(lambda: (backend.square(module(1.0)), {"Output": module(1.0)}))
    assert backend.arrays(metrics) == {"Loss": 16, "GradNorm": 8, "Output": 4}
    assert backend.numpy(module.weight) == pytest.approx(2.5)
    assert backend.numpy(module.shift) == 1


def test_a_zero_gradient_moves_nothing(backend):
    module = scaler(backend, [0.0])
    descend(backend, backend.optimizer(module, max_grad_norm=1.0))
    assert_array_equal(backend.numpy(module.weight), [0])


def finish_elsewhere(first, second):
    optimizer = first.optimizer(scaler(first, START), **SETTINGS)
    for lr in RATES[:3].tolist():
        descend(first, optimizer, lr)
    module, state = scaler(second, first.numpy(optimizer.modules[0].weight)), optimizer.get_state()
    descend(first, optimizer)  # The state is a copy, which this must not change.
    optimizer = second.optimizer(module, **SETTINGS)
    optimizer.set_state(state)
    for lr in RATES[3:].tolist():
        descend(second, optimizer, lr)
    return second.numpy(module.weight)


def test_the_state_continues_a_descent(backend):
    assert_allclose(finish_elsewhere(backend, backend), reference()[0], atol=1e-5)


@pytest.mark.both
@pytest.mark.parametrize("names", [("torch", "tf"), ("tf", "torch")])
def test_the_state_moves_between_back_ends(names):
    assert_allclose(finish_elsewhere(*map(get_backend, names)), reference()[0], atol=1e-5)


@pytest.mark.parametrize("make_copy", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_steps_its_own_module_in_the_same_way(backend, make_copy):
    def step(policy, optimizer):
        optimizer.minimize(lambda: backend.sum(policy(backend.tensor([[1.0, 2.0]])).mean))

    policies = importlib.import_module(f"garage_lite.{backend.name}.policies")
    policy = policies.GaussianMLPPolicy(EnvSpec.from_sizes(2, 1), hidden_sizes=(3,))
    original = policy, backend.optimizer(policy, lr=0.1)
    step(*original)
    before, twin = policy.get_param_values(), make_copy(original)
    step(*twin)
    assert_array_equal(policy.get_param_values(), before)
    step(*original)
    assert_array_equal(twin[0].get_param_values(), policy.get_param_values())
    assert_equal(twin[1].get_state(), original[1].get_state())


def test_bad_settings_and_states_are_refused(backend):
    module = scaler(backend, 1.0)
    with pytest.raises(ConfigError, match="lr must be"):
        backend.optimizer(module, lr=-1)
    with pytest.raises(ConfigError, match="no trainable variables"):
        backend.optimizer()
    state = backend.optimizer(module, scaler(backend, 2.0)).get_state()
    with pytest.raises(StateError, match="other variables"):
        backend.optimizer(module).set_state(state)


SHAPED = np.array(2.0), np.arange(6.0).reshape(2, 3) - 2, np.array([5.0, -1.0])


def test_each_variable_has_moments_of_its_own_shape(backend):
    modules = [scaler(backend, weight) for weight in SHAPED]
    optimizer = backend.optimizer(*modules, lr=0.25)
    optimizer.minimize(lambda: sum(backend.sum(backend.square(each(1.0))) for each in modules))
    twin = backend.optimizer(*modules)
    twin.set_state(optimizer.get_state())
    state = twin.get_state()
    for i, (module, weight) in enumerate(zip(modules, SHAPED, strict=True)):
        first, second = (state[key][f"{i}.weight"] for key in ("first_moments", "second_moments"))
        assert first.shape == second.shape == weight.shape
        assert_allclose(first, 0.1 * 2 * weight, rtol=1e-4)
        assert_allclose(second, 0.001 * (2 * weight) ** 2, rtol=1e-4)
        assert_allclose(backend.numpy(module.weight), weight - 0.25 * np.sign(weight), atol=1e-5)


def test_a_state_of_other_shapes_is_refused(backend):
    state = backend.optimizer(scaler(backend, np.ones((2, 3)))).get_state()
    with pytest.raises(StateError, match=r"other variables: \['0.weight'\]"):
        backend.optimizer(scaler(backend, np.ones((3, 2)))).set_state(state)
