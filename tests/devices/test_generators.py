"""Users' networks draw from the GPU's own generator, which a snapshot must hold."""

import numpy as np
import pytest

from tests.devices.helpers import redo_last_epoch, train, weights


@pytest.fixture
def gpu(gpu, monkeypatch):
    """The stand-in's generator is put where torch keeps CUDA's."""
    import torch

    if gpu.device != "cuda":
        generator = gpu.fake.generator
        for name, function in {
            "init": lambda: None,
            "is_available": lambda: True,
            "is_initialized": lambda: True,
            "device_count": lambda: 1,
            "manual_seed_all": generator.manual_seed,
            "get_rng_state": lambda device=0: generator.get_state(),
            "get_rng_state_all": lambda: [generator.get_state()],
            "set_rng_state": lambda state, device=0: generator.set_state(state),
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)
    return gpu


def test_a_run_with_dropout_repeats_and_resumes_exactly(gpu, users, tmp_path):
    def make(spec):
        return users.with_dropout(spec, gpu.device)

    whole = weights(train(make, tmp_path / "run", deterministic_kernels=True).algo)
    np.testing.assert_array_equal(weights(redo_last_epoch(tmp_path / "run")), whole)
    np.testing.assert_array_equal(weights(train(make, deterministic_kernels=True).algo), whole)
    # The CPU's generator gives other numbers, so the GPU's was in use.
    assert not np.array_equal(weights(redo_last_epoch(tmp_path / "run", device="cpu")), whole)
