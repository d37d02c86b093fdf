"""Each test that takes `gpu` runs on the stand-in, and also on CUDA where there is a GPU."""

import os
import pickle
import subprocess
import sys
import warnings

import cloudpickle
import pytest

from tests.experiment.helpers import ROOT

_CALL = (
    "import pickle, sys; function = pickle.load(sys.stdin.buffer); "
    "pickle.dump(function(), open(sys.argv[1], 'wb'))"
)


class StandIn:
    #: By how much weights may differ from the CPU's after a few updates.
    tolerance = 1e-5

    def __init__(self, fake):
        self.fake, self.device = fake, fake.device

    def on_cpu_machine(self, function):
        with self.fake.absent(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function()


class Cuda:
    device, tolerance = "cuda", 2e-3

    def __init__(self, scratch):
        self._result = scratch / "result.pickle"

    def on_cpu_machine(self, function):
        """In a new process, from which the GPUs are hidden."""
        subprocess.run(
            [sys.executable, "-c", _CALL, self._result],
            input=cloudpickle.dumps(function),
            env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
            cwd=ROOT,
            check=True,
        )
        return pickle.loads(self._result.read_bytes())


@pytest.fixture(
    params=[
        pytest.param("stand-in", marks=pytest.mark.torch),
        pytest.param("cuda", marks=[pytest.mark.torch, pytest.mark.gpu]),
    ]
)
def gpu(request, tmp_path_factory):
    if request.param == "cuda":
        yield Cuda(tmp_path_factory.mktemp("cuda"))
        return
    from tests.devices.fake_gpu import fake_gpu

    with fake_gpu() as fake:
        yield StandIn(fake)


@pytest.fixture
def users():
    """What a user writes with torch, which collecting the tests must not import."""
    from tests.devices import users

    return users
