"""Ray looks for the machine's outside address and asks cloud metadata services about it.

So it runs only in `on_ray.py` and `on_two_nodes.py`, in a network namespace that has nothing but a
loopback.
"""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from garage_lite.core import ConfigError, MissingExtraError
from garage_lite.sampler import RaySampler
from garage_lite.transport.cluster import Cluster
from garage_lite.transport.user_modules import UserModules
from tests.sampler.helpers import Counter
from tests.sampler.parallel.helpers import ROOT


def isolating_command():
    if shutil.which("unshare") and shutil.which("ip"):
        for flags in ("-n", "-rn"):  # The second is for users other than root.
            command = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
            if subprocess.run([*command, "true"], capture_output=True).returncode == 0:
                return command
    pytest.skip("needs a network namespace, through unshare and ip")


def test_a_missing_ray_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(MissingExtraError, match=r"garage-lite\[ray\]"):
        RaySampler(Counter)


@pytest.mark.parametrize(
    ("address", "variable", "n_cpus"), [("local", "", 3), (None, "local", 3), (None, "", None)]
)
def test_only_a_new_cluster_is_given_the_allowed_cores(monkeypatch, address, variable, n_cpus):
    stand_in = mock.Mock(is_initialized=lambda: False)
    stand_in.init.side_effect = ConnectionError
    monkeypatch.setitem(sys.modules, "ray", stand_in)
    monkeypatch.setenv("RAY_ADDRESS", variable)
    monkeypatch.setattr("garage_lite.transport.cluster.count_cores", lambda: 3)
    with pytest.raises(ConfigError, match="no Ray cluster"):
        RaySampler(Counter, address=address)
    assert stand_in.init.call_args.kwargs["num_cpus"] == n_cpus


@pytest.mark.parametrize("share", [-1, 1.5, 1e-5, "half"])
def test_a_share_of_a_gpu_that_ray_cannot_give_is_refused(share):
    with pytest.raises(ConfigError, match="gpus_per_worker"):
        RaySampler(Counter, gpus_per_worker=share)


def cluster_with(monkeypatch, gpus_of_nodes):
    nodes = [{"Alive": True, "Resources": {"GPU": n} if n else {}} for n in gpus_of_nodes]
    lost = {"Alive": False, "Resources": {"GPU": 8}}
    monkeypatch.setitem(sys.modules, "ray", mock.Mock(nodes=lambda: [*nodes, lost]))
    return Cluster(None, UserModules())


@pytest.mark.parametrize(
    ("gpus", "n_actors", "wanted", "share"),
    [([1], 2, None, 0.5), ([0, 1, 1], 21, None, 0.0909), ([2], 6, 0.3, 0.3), ([4, 3], 3, 2, 2)],
)
def test_actors_share_the_gpus(monkeypatch, gpus, n_actors, wanted, share):
    assert cluster_with(monkeypatch, gpus).gpu_share(n_actors, wanted, "") == share


@pytest.mark.parametrize(
    ("gpus", "n_actors", "wanted", "has"),
    [([0], 1, None, "no"), ([2], 3, 0.6, "2"), ([1, 1], 1, 2, "2")],
)
def test_actors_that_would_wait_for_ever_are_refused(monkeypatch, gpus, n_actors, wanted, has):
    with pytest.raises(ConfigError, match=f"has {has} GPUs.* or do this"):
        cluster_with(monkeypatch, gpus).gpu_share(n_actors, wanted, "do this")


@pytest.mark.skipif(importlib.util.find_spec("ray") is None, reason="needs ray")
@pytest.mark.parametrize("script", ["on_ray", "on_two_nodes"])
def test_on_a_real_cluster(script):
    command = [*isolating_command(), sys.executable, "-m", f"tests.sampler.parallel.{script}"]
    # Not tmp_path, which is too long for the paths of Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        env.update(HOME=home, RAY_TMPDIR=home, TMPDIR=home, PYTHONPATH=str(ROOT))
        env.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
        with subprocess.Popen(command, cwd=home, env=env, start_new_session=True) as process:
            try:
                assert process.wait(timeout=600) == 0
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
