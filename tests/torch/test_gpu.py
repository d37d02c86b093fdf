"""What an update does on a GPU, seen on the stand-in."""

import contextlib
import json

import numpy as np
import pytest

import garage_lite
from garage_lite.core import ConfigError, get_backend
from garage_lite.experiment import LocalRunner
from tests.torch.helpers import count_python_steps, small_run, weights_after

pytestmark = pytest.mark.torch


@pytest.fixture
def gpu():
    from tests.devices.fake_gpu import fake_gpu

    with fake_gpu() as gpu:
        yield gpu


@pytest.fixture
def graphs(gpu, monkeypatch):
    """The graphs that were made. As CUDA's, each replays its kernels on the tensors it captured."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    from garage_lite.core import tree
    from garage_lite.torch.recording import Rehearsal

    class Graph(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.kernels, self.n_replays = [], 0
            made.append(self)

        @classmethod
        def _should_skip_dynamo(cls):
            return False

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            self.kernels.append((op, args, kwargs or {}, result))
            return result

        @torch.no_grad()
        def replay(self):
            self.n_replays += 1
            for op, args, kwargs, result in self.kernels:
                with torch._C._AutoDispatchBelowADInplaceOrView():  # torch sees nothing of it.
                    new = tree.leaves(op(*args, **kwargs))
                if not (op.is_view or op._schema.is_mutable):
                    for old, value in zip(tree.leaves(result), new, strict=True):
                        old.copy_(value)

    @contextlib.contextmanager
    def capture(graph, stream):
        n_copies = len(gpu.copies)
        with Rehearsal(), graph:
            yield
        assert len(gpu.copies) == n_copies

    made = []
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.cuda, "Stream", object)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    return made


@pytest.mark.parametrize("name", ["ppo", "sac", "td3", "rainbow", "qrdqn"])
def test_an_update_copies_no_constant_and_an_epochs_metrics_come_at_once(name, gpu, monkeypatch):
    runner, inside = small_run(name, device=gpu.device), []
    runner.train(1, 16)
    algo, minimize = runner.algo, type(runner.algo).minimize

    def counted(*args):
        gpu.copies.clear()
        result = minimize(*args)
        inside.append(list(gpu.copies))
        return result

    monkeypatch.setattr(type(algo), "minimize", counted)
    algo.learn(runner.obtain_steps())
    assert len(inside) >= 8
    assert not any(inside)
    gpu.copies.clear()
    assert len(algo.take_metrics()) > 2
    assert [each.direction for each in gpu.copies] == ["to_host"]


def test_a_constant_that_is_kept_on_the_device_is_not_shared(gpu):
    b, bounds = get_backend("torch", gpu.device), np.array([1.5, 2.5])
    b.tensor(bounds).mul_(2)
    assert b.numpy(b.tensor(bounds)).tolist() == [1.5, 2.5]
    bounds[0] = 7
    assert b.numpy(b.tensor(bounds)).tolist() == [7, 2.5]


def test_arrays_keep_their_shapes_and_dtypes(gpu):
    b = get_backend("torch", gpu.device)
    values = {"a": np.ones((2, 3), np.float32), "b": [np.arange(4), np.float32(2), np.bool_(True)]}
    found = b.arrays({**b.tensors(values), "c": 1.5})
    assert found["c"] == 1.5
    for array, expected in zip([found["a"], *found["b"]], [values["a"], *values["b"]], strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)


@pytest.mark.parametrize("name", ["ppo", "dqn", "sac", "td3"])
def test_cuda_graphs_train_as_python_does(name, gpu, graphs, monkeypatch):
    expected = weights_after(small_run(name, device=gpu.device), 2)
    assert not graphs
    runner = small_run(name, runner_options={"cuda_graphs": True}, device=gpu.device)
    in_python, counts = count_python_steps(monkeypatch), []
    runner.callbacks.append(lambda _: counts.append(len(in_python)))
    np.testing.assert_array_equal(weights_after(runner, 2), expected)
    assert counts[0] == counts[1]
    assert sum(graph.n_replays for graph in graphs) == 16 - 3 * len(graphs)


def test_a_graphs_results_outlive_its_next_replay(gpu, graphs):
    b = get_backend("torch", gpu.device)
    double = b.compile(lambda x: 2 * x)
    with b.cuda_graphs():
        results = [double(float(x)) for x in range(6)]
    assert (list(map(float, results)), graphs[0].n_replays) == ([0, 2, 4, 6, 8, 10], 3)


def test_what_involves_the_host_is_not_captured(gpu, graphs):
    import torch

    b, scale = get_backend("torch", gpu.device), torch.tensor(2.0)
    for function in (lambda x: x * scale, lambda x: b.tensor(x.cpu() * 2)):
        compiled = b.compile(function)
        with b.cuda_graphs():
            assert [float(compiled(float(x))) for x in range(5)] == [0, 2, 4, 6, 8]
    assert not graphs


def test_cuda_graphs_are_refused_on_a_cpu():
    with pytest.raises(ConfigError, match="cuda_graphs needs torch on a GPU"):
        small_run("ppo", runner_options={"cuda_graphs": True}).train(1, 16)


def test_cuda_graphs_are_kept_on_resume_while_there_is_a_gpu(gpu, graphs, tmp_path):
    small_run("ppo", tmp_path, {"cuda_graphs": True}, device=gpu.device).train(1, 16)
    garage_lite.resume(tmp_path, steps=32, console=False)
    assert len(graphs) == 2
    assert garage_lite.resume(tmp_path, steps=48, device="cpu", console=False).epoch == 3


def test_deterministic_kernels_hold_while_it_trains_and_on_resume(tmp_path):
    import torch

    seen = []
    options = {"callbacks": [lambda _: seen.append(torch.are_deterministic_algorithms_enabled())]}
    config = {"batch_size": 16, "eval_episodes": 0, "deterministic_kernels": True, "steps": 16}
    garage_lite.train("vpg", "CartPole-v1", backend="torch", config=config, out=tmp_path, **options)
    garage_lite.resume(tmp_path, steps=32, **options)
    switched_off = LocalRunner(deterministic_kernels=False, **options)
    assert json.loads((tmp_path / "config.json").read_text())["deterministic_kernels"] is True
    switched_off.restore(tmp_path)
    switched_off.resume(3)
    assert seen == [True, True, False]
    assert not torch.are_deterministic_algorithms_enabled()
