"""The built-in kinds, their settings in mid-run, and freezing."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from garage_lite.core import ConfigError, StateError, get_backend
from tests.core.modules import scaler

KINDS = ["adam", "adamw", "rmsprop", "sgd"]
STARTS = np.array([3.0, -4.0]), np.array([[0.5, 2.0, -1.0]])


class ByHand:
    """One weight's descent on its sum of squares."""

    def __init__(self, weight, kind="adam", **settings):
        self.weight, self.kind, self.beta1, self.epsilon = weight, kind, 0.9, 1e-8
        self.weight_decay, self.first, self.second, self.t = 0.0, 0.0, 0.0, 0
        vars(self).update(settings)

    def step(self, lr, clipping=1.0):
        slope, self.t = 2 * self.weight * clipping, self.t + 1
        if self.kind == "adamw":
            self.weight = self.weight * (1 - lr * self.weight_decay)
        else:
            slope = slope + self.weight_decay * self.weight
        beta2 = 0.99 if self.kind == "rmsprop" else 0.999
        self.first = self.beta1 * self.first + (1 - self.beta1) * slope
        self.second = beta2 * self.second + (1 - beta2) * slope**2
        if self.kind == "rmsprop":
            slope = slope / (np.sqrt(self.second) + self.epsilon)
        elif self.kind != "sgd":
            spread = np.sqrt(self.second / (1 - beta2**self.t))
            slope = self.first / (1 - self.beta1**self.t) / (spread + self.epsilon)
        self.weight = self.weight - lr * slope


class Descent:
    """Two modules under one optimizer, with a compiled step."""

    def __init__(self, backend, optimize=None, frozen=False, **settings):
        self.backend, self.n_python_calls = backend, 0
        self.modules = [scaler(backend, start) for start in STARTS]
        backend.set_trainable(self.modules[0], not frozen)
        self.optimizer = backend.optimizer(*self.modules, **settings)
        self.compiled = backend.compile(self.step, optimize=optimize)

    def step(self, lr=None):
        b = self.backend
        self.n_python_calls += 1
        # A call of a user's module would keep torch's step in Python.
        return self.optimizer.minimize(
            lambda: sum(b.sum(b.square(each.weight)) for each in self.modules), lr=lr
        )

    def run(self, n_steps, lr=0.1):
        for _ in range(n_steps):
            metrics = self.compiled(lr)
        return self.backend.arrays(metrics)

    def weights(self):
        return [np.array(self.backend.numpy(module.weight)) for module in self.modules]

    def take_over(self, other):
        for module, weight in zip(self.modules, other.weights(), strict=True):
            self.backend.assign(module.weight, weight)
        self.optimizer.set_state(other.optimizer.get_state())

    def check(self, *expected):
        for weight, each in zip(self.weights(), expected, strict=True):
            assert_allclose(weight, each.weight, atol=2e-5)


def by_hand(n_steps=0, **settings):
    pair = [ByHand(start, **settings) for start in STARTS]
    advance(pair, n_steps)
    return pair


def advance(weights, n_steps, rates=(0.1, 0.1), max_grad_norm=np.inf):
    for _ in range(n_steps):
        norm = np.sqrt(sum(np.sum((2 * each.weight) ** 2) for each in weights))
        for each, lr in zip(weights, rates, strict=False):
            each.step(lr, min(1, max_grad_norm / norm))


@pytest.mark.parametrize("rates", [0.1, [0.2, 0.01]])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_follows_its_formula_without_python(backend, kind, rates):
    settings = {"kind": kind, "weight_decay": 0.3, "epsilon": 0.01}
    descent, expected = Descent(backend, **settings, max_grad_norm=8.0), by_hand(**settings)
    descent.run(7, rates)
    advance(expected, 7, np.broadcast_to(rates, 2), max_grad_norm=8.0)
    descent.check(*expected)
    assert descent.optimizer.steps == 7
    assert descent.n_python_calls <= 3


@pytest.mark.torch
@pytest.mark.parametrize("name", ["Adam", "AdamW", "RMSprop", "SGD"])
def test_each_kind_is_torchs_own_and_so_is_thawing(name):
    import torch

    descent = Descent(get_backend("torch"), kind=name, lr=0.1, weight_decay=0.3)
    weights = [torch.tensor(start, dtype=torch.float32) for start in STARTS]
    peer = getattr(torch.optim, name)(weights, lr=0.1, weight_decay=0.3)
    for is_thawed in [True, False, False, True, True]:
        descent.modules[0].requires_grad_(is_thawed)
        descent.step()
        weights[0].grad, weights[1].grad = 2 * weights[0] if is_thawed else None, 2 * weights[1]
        peer.step()
    for own, weight in zip(descent.weights(), weights, strict=True):
        assert_allclose(own, weight.numpy(), atol=1e-6)


def test_assigned_settings_reach_a_compiled_step(backend):
    descent, expected = Descent(backend, optimize=None, lr=0.1), by_hand(4)
    descent.run(4, None)
    for name, value in {"beta1": 0.5, "epsilon": 0.1, "weight_decay": 1.0}.items():
        for each in (descent.optimizer, *expected):
            setattr(each, name, value)
        descent.run(4, None)
        advance(expected, 4)
    descent.optimizer.lr = 0.01
    descent.run(4, None)
    advance(expected, 4, (0.01, 0.01))
    descent.optimizer.max_grad_norm = 0.01
    descent.run(4, None)
    advance(expected, 4, (0.01, 0.01), 0.01)
    descent.check(*expected)


def test_a_compiled_function_inside_another_passes_changes_on(backend):
    descent = Descent(backend, kind="sgd")
    descent.run(4)
    outer = backend.compile(lambda lr: descent.compiled(lr))
    for _ in range(4):
        outer(0.1)
    before = descent.weights()
    backend.set_trainable(descent.modules[0], False)
    outer(0.1)
    assert_array_equal(descent.weights()[0], before[0])
    assert_allclose(descent.weights()[1], 0.8 * before[1], rtol=1e-6)


def test_changes_elsewhere_compile_nothing_again(backend):
    descent, other = Descent(backend), Descent(backend)
    descent.run(4)
    n_calls = descent.n_python_calls
    other.optimizer.beta1, descent.optimizer.lr = 0.5, 0.5  # The step is given its own rate.
    backend.set_trainable(other.modules[0], False)
    descent.optimizer.reset()
    descent.optimizer.set_state(descent.optimizer.get_state())
    descent.run(4)
    assert descent.n_python_calls == n_calls


@pytest.mark.parametrize("kind", ["rmsprop", None])
def test_a_new_kind_or_a_reset_starts_afresh_and_goes_on_counting(backend, kind):
    descent = Descent(backend)
    descent.run(4)
    if kind:
        descent.optimizer.kind = kind
    else:
        descent.optimizer.reset()
    expected = [ByHand(weight, kind or "adam") for weight in descent.weights()]
    descent.run(2)
    resumed = Descent(backend, kind=kind or "adam")
    resumed.take_over(descent)
    advance(expected, 4)
    for each in (descent, resumed):
        each.run(2)
        each.check(*expected)
        assert each.optimizer.steps == 8


def test_beta2_goes_by_the_kind_unless_it_is_given(backend):
    optimizer = backend.optimizer(backend.scalar(1.0))
    assert optimizer.beta2 == optimizer.arguments()["beta2"] == 0.999
    twin = copy.deepcopy(optimizer)
    optimizer.beta2 = 0.999
    optimizer.kind = twin.kind = "RMSprop"
    assert (optimizer.beta2, twin.beta2) == (0.999, 0.99)
    optimizer.beta2 = None
    assert optimizer.beta2 == 0.99


def test_bad_settings_are_refused(backend):
    descent = Descent(backend)
    with pytest.raises(ConfigError, match="kind must be one of adam, adamw, rmsprop, sgd"):
        descent.optimizer.kind = "lion"
    with pytest.raises(ConfigError, match="modules cannot change"):
        descent.optimizer.modules = descent.modules[:1]
    with pytest.raises(ConfigError, match="3 rates, but the optimizer has 2 modules"):
        descent.step([0.1, 0.1, 0.1])
    with pytest.raises(ConfigError, match="Unknown weight 'shift'"):
        backend.set_trainable(descent.modules[0], True, ["shift"])


def test_another_kinds_state_gives_a_fresh_start_and_a_warning(backend):
    descent, other = Descent(backend), Descent(backend, kind="rmsprop")
    descent.run(2)
    with pytest.warns(UserWarning, match="rmsprop optimizer starts afresh"):
        other.take_over(descent)
    assert other.optimizer.steps == 2
    assert not other.optimizer.get_state()["second_moments"]["0.weight"].any()


def test_a_shared_weight_takes_the_first_modules_rate(backend):
    module = scaler(backend, 1.0)
    backend.optimizer(module, module, kind="sgd").minimize(lambda: module(1.0), lr=(0.25, 0.5))
    assert backend.numpy(module.weight) == 0.75


def test_excluded_weights_stay_and_their_stored_moments_are_passed_over(backend):
    whole, descent = Descent(backend), Descent(backend)
    descent.optimizer = backend.optimizer(*descent.modules, exclude=descent.modules[:1])
    whole.run(2)
    descent.take_over(whole)
    expected = by_hand(2)
    advance(expected[1:], 3)
    metrics = descent.run(1)
    assert metrics["GradNorm"] == pytest.approx(2 * np.linalg.norm(whole.weights()[1]))
    descent.run(2)
    descent.check(*expected)
    assert list(descent.optimizer.get_state()["first_moments"]) == ["1.weight"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_frozen_weight_stays_and_a_thawed_one_counts_its_own_steps(backend, kind):
    settings = {"kind": kind, "weight_decay": 0.3}
    descent, expected = Descent(backend, frozen=True, **settings), by_hand(**settings)
    for is_thawed in (False, True, False, True):
        backend.set_trainable(descent.modules[0], is_thawed)
        before = descent.weights()[0]
        descent.run(4)
        advance(expected[1 - is_thawed :], 4)
        descent.check(*expected)
        assert np.array_equal(descent.weights()[0], before) != is_thawed
        assert bool(backend.variables(descent.modules[0], trainable_only=True)) == is_thawed


def test_a_state_does_not_depend_on_the_flags_and_resumes_exactly(backend):
    descent, resumed = Descent(backend, frozen=True), Descent(backend)
    descent.run(3)
    backend.set_trainable(descent.modules[0], True)
    descent.run(1)
    resumed.run(4)
    resumed.take_over(descent)
    for each in (descent, resumed):
        each.run(4)
    assert_equal(resumed.weights(), descent.weights())
    assert_equal(resumed.optimizer.get_state(), descent.optimizer.get_state())


def test_an_older_state_without_the_frozen_weights_loads(backend):
    descent, resumed, expected = Descent(backend, frozen=True), Descent(backend), by_hand()
    descent.run(3)
    resumed.take_over(descent)
    state = descent.optimizer.get_state()
    moments = {k: {"1.weight": state[k]["1.weight"]} for k in ("first_moments", "second_moments")}
    with pytest.raises(StateError, match="other variables"):
        resumed.optimizer.set_state({**state, **moments})
    descent.optimizer.set_state({"steps": 3, **moments})
    with pytest.warns(UserWarning, match=r"\['0.weight'\] were frozen"):
        resumed.optimizer.set_state({"steps": 3, **moments})
    resumed.run(2)
    advance(expected[1:], 3)
    advance(expected, 2)
    resumed.check(*expected)


def test_with_all_frozen_nothing_moves(backend):
    descent = Descent(backend, frozen=True, weight_decay=1.0, max_grad_norm=1.0)
    backend.set_trainable(descent.modules[1], False)
    assert descent.run(5) == {"Loss": 30.25, "GradNorm": 0}
    assert_equal(descent.weights(), list(STARTS))
    assert descent.optimizer.steps == 5


def test_a_frozen_weight_has_a_gradient_and_stays_frozen(backend):
    module = scaler(backend, 3.0)
    backend.set_trainable(module, False)
    assert backend.numpy(backend.gradients(lambda: module(2.0), [module.weight])[0]) == 2
    assert backend.variables(module, trainable_only=True) == {}
    assert list(backend.weights(module)) == ["weight"]


def test_a_target_does_not_jump_to_a_weight_that_was_just_frozen(backend):
    target, source = scaler(backend, 0.0), scaler(backend, 4.0)
    backend.set_trainable(source, False)
    backend.polyak(target, source, 0.25)
    assert backend.numpy(target.weight) == 1
