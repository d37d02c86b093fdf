"""`kind` as a function that makes the framework's own optimizer."""

import copy
import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from garage_lite.core import ConfigError, get_backend, tree
from garage_lite.core.backend import backend_module
from tests.core.test_optimizer_kinds import STARTS, Descent


def native(backend, name):
    if backend.name == "torch":
        import torch

        return getattr(torch.optim, name)
    import keras

    return getattr(keras.optimizers, name)


def grouped(backend, name, *groups):
    """An optimizer of (variables, rate) groups."""
    cls = native(backend, name)
    if backend.name == "torch":
        return cls([{"params": variables, "lr": lr} for variables, lr in groups])
    return [(cls(lr), variables) for variables, lr in groups]


def two_groups(backend, name):
    return lambda variables, lr: grouped(
        backend, name, (variables[:1], lr), (variables[1:], lr / 10)
    )


def assert_shrunk(descent, *factors):
    for weight, start, factor in zip(descent.weights(), STARTS, factors, strict=True):
        assert_allclose(weight, start * factor, rtol=1e-5)


@pytest.mark.parametrize("optimize", [None, False, True])
@pytest.mark.parametrize("first_lr", [0.0, 0.5])
def test_the_groups_follow_the_rate_of_each_step(backend, optimize, first_lr):
    descent = Descent(backend, optimize, kind=two_groups(backend, "SGD"), lr=first_lr)
    descent.run(4, 0.1)
    descent.run(1, 0.2)
    assert_shrunk(descent, 0.8**4 * 0.6, 0.98**4 * 0.96)
    assert (descent.optimizer.steps, descent.optimizer.follows_lr) == (5, True)


def test_a_class_serves_and_its_gradients_are_clipped(backend):
    descent = Descent(backend, kind=native(backend, "SGD"), max_grad_norm=5.5)
    assert descent.run(1)["GradNorm"] == pytest.approx(11)
    assert_shrunk(descent, 0.9, 0.9)


def test_a_bound_rate_is_kept(backend):
    rate = {"lr" if backend.name == "torch" else "learning_rate": 0.25}
    descent = Descent(backend, kind=functools.partial(native(backend, "SGD"), **rate))
    descent.run(2, 0.1)
    assert_shrunk(descent, 0.25, 0.25)
    assert not descent.optimizer.follows_lr


def test_one_group_takes_a_rate_for_each_module(backend):
    descent, slow, fast = (Descent(backend, kind=native(backend, "AdamW")) for _ in range(3))
    descent.run(4, [0.01, 0.2])
    slow.run(4, 0.01)
    fast.run(4, 0.2)
    assert_allclose(descent.weights()[0], slow.weights()[0], rtol=1e-6)
    assert_allclose(descent.weights()[1], fast.weights()[1], rtol=1e-6)


def test_an_unknown_optimizer_is_not_split_between_rates(backend):
    own = type("Own", (native(backend, "SGD"),), {})
    descent = Descent(backend, kind=own)
    with pytest.raises(ConfigError, match="spans modules with different learning rates"):
        descent.step([0.1, 0.2])
    assert_shrunk(descent, 1, 1)


@pytest.mark.parametrize("name", ["AdamW", "RMSprop", "Adagrad"])
def test_it_resumes_exactly_from_arrays_and_resets(backend, name):
    kind = two_groups(backend, name)
    descent, resumed = Descent(backend, kind=kind), Descent(backend, kind=kind, lr=0.07)
    descent.run(3)
    resumed.run(1)
    resumed.take_over(descent)
    leaves = tree.leaves(descent.optimizer.get_state())
    assert all(isinstance(leaf, np.ndarray | int | float | str) for leaf in leaves)
    for each in (descent, resumed):
        each.run(3)
    assert_equal(resumed.weights(), descent.weights())
    fresh = Descent(backend, kind=kind)
    descent.optimizer.reset()
    for module, start in zip(descent.modules, STARTS, strict=True):
        backend.assign(module.weight, start.astype(np.float32))
    for each in (descent, fresh):
        each.run(2)
    assert_equal(fresh.weights(), descent.weights())
    assert (resumed.optimizer.steps, descent.optimizer.steps) == (6, 8)


def test_frozen_weights_and_those_in_no_group_stay(backend):
    descent = Descent(backend, kind=native(backend, "AdamW"))
    descent.run(4)
    backend.set_trainable(descent.modules[0], False)
    before = descent.weights()
    descent.run(4)
    assert list(map(np.array_equal, descent.weights(), before)) == [True, False]
    descent.optimizer.kind = lambda lr: grouped(backend, "SGD", ([descent.modules[0].weight], lr))
    before = descent.weights()
    assert descent.run(1)["GradNorm"] == 0
    backend.set_trainable(descent.modules[0], True)
    descent.run(1)
    assert_allclose(descent.weights()[0], 0.8 * before[0], rtol=1e-5)
    assert_array_equal(descent.weights()[1], before[1])
    assert descent.optimizer.steps == 10


@pytest.mark.parametrize("make_copy", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_its_own_weights_though_the_groups_come_from_a_closure(backend, make_copy):
    def step(optimizer):
        x, module = backend.tensor([[1.0, 2.0]]), optimizer.modules[0]
        optimizer.minimize(lambda: backend.sum(backend.square(module(x) - 1)))
        return module.get_param_values()

    def kind(lr):
        first, *others = module.named_variables().values()
        return grouped(backend, "Adam", ([first], lr), (others, lr / 10))

    module = backend_module(backend.name, "modules").MLP(2, 1, hidden_sizes=(3,))
    original = backend.optimizer(module, kind=kind, lr=0.1)
    before, twin = step(original), make_copy(original)
    after = step(twin)
    assert_array_equal(module.get_param_values(), before)
    assert_array_equal(step(original), after)


def test_bad_functions_are_refused_and_change_nothing(backend):
    descent, stranger = Descent(backend, kind="sgd"), Descent(backend).modules[0].weight
    bad = {
        "gave a builtins.NoneType. It must return a": lambda variables: None,
        "outside the modules": lambda lr: grouped(backend, "SGD", ([stranger], lr)),
        r"failed on \w+'s variables": lambda variables, momentum: None,
    }
    for message, kind in bad.items():
        with pytest.raises(ConfigError, match=message):
            descent.optimizer.kind = kind
    with pytest.raises(ConfigError, match="set the decay inside the function"):
        Descent(backend, kind=native(backend, "SGD"), weight_decay=0.1)
    descent.run(1)
    assert_shrunk(descent, 0.8, 0.8)


@pytest.mark.both
@pytest.mark.parametrize(("own", "other"), [("torch", "tf"), ("tf", "torch")])
def test_the_other_frameworks_optimizer_is_refused(own, other):
    with pytest.raises(ConfigError, match=r"It must return a (torch|Keras)"):
        Descent(get_backend(own), kind=native(get_backend(other), "Adam"))


@pytest.mark.torch
def test_torchs_accumulated_gradients_are_left_alone_and_closures_are_refused():
    import torch

    descent = Descent(get_backend("torch"), kind=torch.optim.SGD)
    descent.modules[0].weight.grad = accumulated = torch.ones(2)
    descent.run(1)
    assert_shrunk(descent, 0.8, 0.8)
    assert descent.modules[0].weight.grad is accumulated
    with pytest.raises(ConfigError, match="LBFGS evaluates the loss several times"):
        descent.optimizer.kind = torch.optim.LBFGS


@pytest.mark.tf
def test_a_keras_schedule_is_scaled_too():
    import keras

    def kind(lr):
        return keras.optimizers.SGD(keras.optimizers.schedules.ExponentialDecay(lr, 1, 0.5))

    descent = Descent(get_backend("tf"), kind=kind)
    descent.run(2, 0.2)
    assert_shrunk(descent, 0.6 * 0.8, 0.6 * 0.8)
