"""`compile=True` on torch."""

import shutil

import numpy as np
import pytest

from garage_lite.core import get_backend, set_seed
from garage_lite.core.backend import backend_module
from tests.core.test_optimizer_kinds import Descent, advance, by_hand

pytestmark = pytest.mark.torch

BATCHES = np.random.default_rng(0).normal(size=(6, 5, 2))


class Fit:
    def __init__(self, optimize):
        set_seed(1)
        self.b, self.calls = get_backend("torch"), []
        self.module = backend_module("torch", "modules").MLP(2, 1, hidden_sizes=(3,))
        self.module.register_forward_hook(lambda *_: self.calls.append(1))  # A user's own code.
        self.optimizer = self.b.optimizer(self.module, lr=0.1, max_grad_norm=0.5)
        self.loop = self.b.compile_loop(self.step, optimize=optimize)

    def step(self, x):
        return self.optimizer.minimize(lambda: self.b.mean(self.b.square(self.module(x) - 1)))

    def run(self, batches):
        self.loop(batches)
        return self.module.get_param_values()


@pytest.mark.skipif(shutil.which("g++") is None, reason="needs a C++ compiler")
def test_it_computes_the_same_without_python_and_resumes_exactly():
    whole, resumed = Fit(True), Fit(True)
    whole.run(BATCHES[:2])
    resumed.module.set_state(whole.module.get_state())
    resumed.optimizer.set_state(whole.optimizer.get_state())
    weights = whole.run(BATCHES[2:])
    assert (whole.optimizer.steps, len(whole.calls)) == (6, 3)
    np.testing.assert_allclose(weights, Fit(False).run(BATCHES), atol=1e-5)
    np.testing.assert_array_equal(weights, resumed.run(BATCHES[2:]))


def test_without_a_compiler_it_warns_and_goes_on(monkeypatch, tmp_path):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    no_compiler = config.patch({"cpp.cxx": (None, str(tmp_path / "absent"))})
    with no_compiler, pytest.warns(UserWarning, match="torch cannot compile this"):
        weights = Fit(True).run(BATCHES)
    np.testing.assert_array_equal(weights, Fit(False).run(BATCHES))


@pytest.mark.skipif(shutil.which("g++") is None, reason="needs a C++ compiler")
@pytest.mark.filterwarnings("error:torch cannot compile")
@pytest.mark.parametrize("kind", ["adam", "adamw", "rmsprop", "sgd"])
def test_each_kind_compiles_with_decay_two_rates_and_a_thawed_weight(kind):
    settings = {"kind": kind, "weight_decay": 0.3}
    descent, expected = Descent(get_backend("torch"), True, True, **settings), by_hand(**settings)
    descent.step(0.1)
    advance(expected[1:], 1)
    descent.modules[0].requires_grad_(True)
    descent.run(6, [0.2, 0.1])
    advance(expected, 6, [0.2, 0.1])
    descent.check(*expected)
    assert descent.n_python_calls == 4
