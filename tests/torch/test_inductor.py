"""`compile=True` on torch."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from garage_lite.core import get_backend, set_seed
from garage_lite.core.backend import backend_module
from tests.core.test_optimizer_kinds import Descent, advance, by_hand

pytestmark = pytest.mark.torch

BATCHES = np.random.default_rng(0).normal(size=(6, 5, 2))

needs_compiler = pytest.mark.skipif(shutil.which("g++") is None, reason="needs a C++ compiler")


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    return tmp_path / "garage_lite"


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


@needs_compiler
@pytest.mark.filterwarnings("error:torch cannot compile")
def test_it_computes_the_same_without_python_and_resumes_exactly(cache):
    whole, resumed = Fit(True), Fit(True)
    whole.run(BATCHES[:2])
    resumed.module.set_state(whole.module.get_state())
    resumed.optimizer.set_state(whole.optimizer.get_state())
    weights = whole.run(BATCHES[2:])
    assert (whole.optimizer.steps, len(whole.calls)) == (6, 3)
    np.testing.assert_allclose(weights, Fit(False).run(BATCHES), atol=1e-5)
    np.testing.assert_array_equal(weights, resumed.run(BATCHES[2:]))

    # Another process finds the program on the disk, and needs no compiler for it.
    assert len(list(cache.iterdir())) == 1
    script = (
        "import sys; from tests.torch.test_inductor import *; "
        "print(Fit(True).run(BATCHES).tolist(), 'torch._inductor' in sys.modules)"
    )
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root)
    assert printed.strip() == f"{weights.tolist()} False"


@needs_compiler
@pytest.mark.filterwarnings("error:torch cannot compile")
def test_it_takes_onednn_and_bfloat16(monkeypatch):
    import torch

    # Not by the CPU's features, for which the compiler would write instructions.
    monkeypatch.setattr("garage_lite.torch.products._mkl_is_at_half_speed", lambda: True)
    monkeypatch.setattr("garage_lite.torch.backend.has_bfloat16", lambda device: True)
    b, calls = get_backend("torch"), []
    x, kernel, bias = torch.randn(256, 192), torch.randn(192, 224) / 16, torch.randn(224)
    weights, narrow = [kernel.requires_grad_()], torch.eye(224, 32)

    def loss(x):
        wide = b.linear(b.tanh(b.linear(x, kernel, bias))[:, :192], kernel, bias)
        with b.computing_in("bfloat16"):
            return b.mean(b.square(wide[:8] @ narrow))

    function = lambda x: calls.append(1) or b.gradients(lambda: loss(x), weights)  # noqa: E731
    expected, compiled = function(x), b.compile(function, optimize=True)
    for _ in range(2):
        torch.testing.assert_close(compiled(x), expected, atol=2e-3, rtol=0.02)
    assert len(calls) == 4


def test_the_tanh_that_it_compiles_is_good_to_six_digits():
    import torch

    from garage_lite.torch.kernels import plain_tanh

    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 200), np.linspace(0, 9, 9000), [np.inf]])
    x = np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)
    np.testing.assert_allclose(plain_tanh(torch.tensor(x)), np.tanh(x.astype(float)), rtol=1e-6)


class TestTheCache:
    """With a stand-in for the compiler, whose programs are files that hold the word "whole"."""

    @pytest.fixture(autouse=True)
    def compiled(self, monkeypatch):
        from garage_lite.torch import inductor

        def load(file, record):
            if file.read_text() != "whole":
                raise RuntimeError("It is no archive.")
            return lambda inputs: record.interpret([*inputs, *record.outside])

        files = []
        monkeypatch.setattr(inductor, "_load", load)
        monkeypatch.setattr(inductor, "_COMPILER", ())
        monkeypatch.setattr(
            inductor, "_compile", lambda _, __, file: files.append(file.write_text("whole"))
        )
        return files

    def scale(self, factor=2, size=1):
        function = get_backend("torch").compile(lambda x: factor * x, optimize=True)
        assert function(np.ones(size)).tolist() == [factor] * size

    def test_a_program_serves_only_the_same_operations_and_shapes(self, compiled):
        for arguments in [(2, 1), (2, 1), (3, 1), (2, 2)]:
            self.scale(*arguments)
        assert len(compiled) == 3

    def test_a_damaged_file_is_made_again(self, compiled, cache):
        self.scale()
        next(cache.iterdir()).write_text("wh")
        self.scale()
        self.scale()
        assert len(compiled) == 2

    def test_by_default_it_is_among_the_users_caches(self, monkeypatch, tmp_path):
        monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
        self.scale()
        assert len(list(tmp_path.glob("caches/garage_lite/*.pt2"))) == 1

    def test_a_folder_that_cannot_be_written_costs_only_a_warning(self, cache):
        cache.write_text("A file is in its way.")
        with pytest.warns(UserWarning, match="The next run will compile again"):
            self.scale()


def test_without_a_compiler_it_warns_and_goes_on(tmp_path):
    from torch._inductor import config

    no_compiler = config.patch({"cpp.cxx": (None, str(tmp_path / "absent"))})
    with no_compiler, pytest.warns(UserWarning, match="torch cannot compile this"):
        weights = Fit(True).run(BATCHES)
    np.testing.assert_array_equal(weights, Fit(False).run(BATCHES))


@needs_compiler
@pytest.mark.filterwarnings("error:torch cannot compile")
@pytest.mark.parametrize("kind", ["adamw", "rmsprop"])
def test_other_kinds_compile_with_decay_two_rates_and_a_thawed_weight(kind):
    settings = {"kind": kind, "weight_decay": 0.3}
    descent, expected = Descent(get_backend("torch"), True, True, **settings), by_hand(**settings)
    descent.step(0.1)
    advance(expected[1:], 1)
    descent.modules[0].requires_grad_(True)
    descent.run(6, [0.2, 0.1])
    advance(expected, 6, [0.2, 0.1])
    descent.check(*expected)
    assert descent.n_python_calls == 4
