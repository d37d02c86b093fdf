"""Markers and fixtures for every test. Collecting tests must import no framework."""

import functools
import importlib.util
import os
import shutil
import subprocess

import hypothesis
import pytest
from threadpoolctl import threadpool_limits

from garage_lite.core import get_backend, set_seed

# Parallel test processes would fight over the cores. The variables reach the frameworks, which
# load later, and child processes; NumPy is loaded already.
for variable in (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
):
    os.environ[variable] = "1"
threadpool_limits(1)

# Property tests try the same few cases each time, and have no clock.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

FRAMEWORKS = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("torch", "tf")]
PACKAGES_BY_MARKER = {
    "torch": ["torch"],
    "tf": ["tensorflow"],
    "both": ["torch", "tensorflow"],
    "families": ["torch", "dm_control", "shimmy", "minigrid", "highway_env", "envpool"],
    "robots": ["torch", "metaworld", "gymnasium_robotics"],
}


@functools.cache
def is_installed(package):
    return importlib.util.find_spec(package) is not None


@functools.cache
def has_gpu():
    if shutil.which("nvidia-smi") is None:
        return False
    return "GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout


def pytest_addoption(parser):
    parser.addoption(
        "--whole-contract", action="store_true", help="also run the checks that TF is slowest at"
    )


def pytest_collection_modifyitems(items):
    for item in items:
        # Not `item.keywords`, which also holds the names of folders such as tests/torch.
        markers = {marker.name for marker in item.iter_markers()}
        needed = {package for name in markers for package in PACKAGES_BY_MARKER.get(name, ())}
        if missing := sorted(package for package in needed if not is_installed(package)):
            item.add_marker(pytest.mark.skip(reason=f"needs {' and '.join(missing)}"))
        elif "gpu" in markers and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(params=FRAMEWORKS)
def backend_name(request):
    return request.param


@pytest.fixture
def backend(backend_name):
    return get_backend(backend_name)


@pytest.fixture(params=["np", *FRAMEWORKS])
def any_backend(request):
    return get_backend(request.param)


@pytest.fixture(autouse=True)
def _seeded():
    set_seed(0)
