"""`compile` on torch replays operations, which must never change a result."""

import numpy as np
import pytest

from garage_lite.core import get_backend, set_seed
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.recipes import ALGORITHMS, make_algorithm
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import NoiseEnv
from tests.algos.model_based.helpers import tiny_model_based

pytestmark = pytest.mark.torch


@pytest.fixture
def b():
    return get_backend("torch")


def test_a_steady_function_stops_running_in_python(b):
    calls = []
    double = b.compile(lambda x: calls.append(1) or {"y": 2 * x})
    assert [float(double(float(x))["y"]) for x in range(8)] == [0, 2, 4, 6, 8, 10, 12, 14]
    assert len(calls) == 3
    assert double(np.ones(2))["y"].tolist() == [2, 2]


@pytest.mark.parametrize("kind", ["python_number", "numpy_round_trip", "branch"])
def test_a_function_that_python_steers_keeps_running_in_python(b, kind):
    counter = iter(range(100))
    functions = {
        "python_number": lambda x: x * 0 + 2 * next(counter),
        "numpy_round_trip": lambda x: b.tensor(2 * b.numpy(x)) + 0,
        "branch": lambda x: x * 0 + 2 * float(x),
    }
    compiled = b.compile(functions[kind])
    assert [float(compiled(float(x))) for x in range(8)] == [0, 2, 4, 6, 8, 10, 12, 14]


@pytest.mark.parametrize("optimize", [None, False])
def test_a_users_network_keeps_running_in_python(b, optimize):
    calls = []
    module = backend_module("torch", "modules").MLP(2, 1)
    module.register_forward_hook(lambda *_: calls.append(1))
    compiled = b.compile(lambda x: b.stop_gradient(module(x)), optimize=optimize)
    for _ in range(8):
        compiled(np.ones((1, 2)))
    assert len(calls) == 8


def test_results_stay_differentiable(b):
    number = b.scalar(3.0)
    square = b.compile(lambda: b.square(number()))
    for _ in range(6):
        assert float(b.gradients(square, [number.value])[0]) == 6


@pytest.mark.parametrize("name", [name for name in ALGORITHMS if name not in ("cem", "cmaes")])
def test_training_is_the_same_to_the_bit(name):
    def train(compile):
        set_seed(1)
        takes_box = Box in ALGORITHMS[name].action_spaces
        env = GymEnv(NoiseEnv(Box(-1, 1, (3,)), Box(0, 5, (2,)) if takes_box else Discrete(3)))
        config = {"hidden_sizes": (8,), "compile": compile, **tiny_model_based(name)}
        if "min_buffer_size" in ALGORITHMS[name].algorithm.__dataclass_fields__:
            config.update(min_buffer_size=8, minibatch_size=8, train_every=4)
        if "meta_batch_size" in ALGORITHMS[name].algorithm.__dataclass_fields__:
            config.update(meta_batch_size=2, rollouts_per_meta_task=4)
        runner = LocalRunner(console=False)
        runner.setup(make_algorithm(name, env.spec, backend="torch", config=config), env)
        runner.train(6, 128 if "inner_lr" in vars(runner.algo) else 16)
        return runner.policy.get_param_values()

    np.testing.assert_array_equal(train(None), train(False))


def test_a_change_of_mode_reaches_a_replayed_function():
    import torch

    b, norm = get_backend("torch"), torch.nn.BatchNorm1d(1, affine=False, eps=1e-9, momentum=0)
    function = b.compile(lambda x: norm(x))
    for is_training, expected in [(False, [2, 4]), (True, [-1, 1]), (False, [2, 4])]:
        norm.train(is_training)
        for _ in range(5):
            assert function(np.array([[2.0], [4.0]])).ravel().tolist() == pytest.approx(expected)
