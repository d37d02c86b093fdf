"""`compile=True` on torch."""

import shutil

import numpy as np
import pytest

from garage_lite.core import get_backend, set_seed
from garage_lite.core.backend import backend_module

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
    monkeypatch.setattr(config.cpp, "cxx", (None, str(tmp_path / "absent")))
    with pytest.warns(UserWarning, match="torch cannot compile this"):
        weights = Fit(True).run(BATCHES)
    np.testing.assert_array_equal(weights, Fit(False).run(BATCHES))
